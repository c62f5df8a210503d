{{/* Short enough for the longest suffix, and for the label that a StatefulSet makes of its name. */}}
{{- define "orch.name" -}}
{{- ternary .Release.Name (printf "%s-orch" .Release.Name) (contains "orch" .Release.Name) | trunc 46 | trimSuffix "-" -}}
{{- end -}}

{{/* These two take (list $ COMPONENT). */}}
{{- define "orch.selector" -}}
app.kubernetes.io/name: orch
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "orch.labels" -}}
{{ include "orch.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{- define "orch.apiHost" -}}
{{ include "orch.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "orch.apiUrl" -}}
https://{{ include "orch.apiHost" . }}:7646
{{- end -}}

{{/* The host in a URL, where an IPv6 address needs brackets. */}}
{{- define "orch.exposedHost" -}}
{{- $host := required "expose.host must be the name or address at which others reach the Service" .Values.expose.host -}}
{{- ternary (printf "[%s]" $host) $host (contains ":" $host) -}}
{{- end -}}

{{- define "orch.etcdDomain" -}}
{{ include "orch.name" . }}-etcd.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{- define "orch.etcdUrls" -}}
{{- $urls := .Values.etcd.external.urls -}}
{{- if .Values.etcd.bundled -}}
  {{- if $urls }}{{ fail "etcd.external.urls is set, so set etcd.bundled to false" }}{{ end -}}
  {{- range until 3 -}}
    {{- $urls = append $urls (printf "https://%s-etcd-%d.%s:2379" (include "orch.name" $) . (include "orch.etcdDomain" $)) -}}
  {{- end -}}
{{- end -}}
{{- required "without the bundled etcd, etcd.external.urls must name one" (join "," $urls) -}}
{{- end -}}

{{/* The Secret of an etcd user. It takes (list $ "controller") or (list $ "agent"). */}}
{{- define "orch.etcdSecret" -}}
{{- $root := first . -}}
{{- if $root.Values.etcd.bundled -}}
{{ include "orch.name" $root }}-etcd-{{ last . }}
{{- else -}}
{{- $key := printf "%sSecret" (last .) -}}
{{ required (printf "without the bundled etcd, etcd.external.%s must name a Secret" $key) (get $root.Values.etcd.external $key) }}
{{- end -}}
{{- end -}}
