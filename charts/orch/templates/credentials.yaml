{{- /*
The two authorities and the secrets key are hooks that are made only when missing. So they are no part of the release,
and neither a rollback nor an uninstall touches them: without them agents are locked out and stored secrets are lost.
The certificates are read back and written unchanged, until they need issuing again.
*/ -}}
{{- if .Values.credentials.generate }}
{{- $name := include "orch.name" . }}
{{- $namespace := .Release.Namespace }}
{{- $domain := .Values.clusterDomain }}

{{- $everywhere := list "localhost" "127.0.0.1" }}
{{- if .Values.expose.enabled }}{{ $everywhere = append $everywhere .Values.expose.host }}{{ end }}
{{- $api := include "orch.apiHost" . }}
{{- $apiHosts := concat $everywhere (list $name (printf "%s.%s" $name $namespace) $api (printf "%s.%s" $api $domain)) }}
{{- $leaves := dict "ca" (dict
  "controller" (list "orch:controller" $apiHosts)
  "admin" (list "orch:admin" list)
  "enroller" (list "orch:enroller" list)
  "monitor" (list "orch:monitor" list)
  "bridge" (list "orch:bridge" list)) }}

{{- if .Values.etcd.bundled }}
{{- $etcdHosts := append $everywhere (include "orch.etcdDomain" .) }}
{{- range until 3 }}{{ $etcdHosts = append $etcdHosts (printf "%s-etcd-%d.%s" $name . (include "orch.etcdDomain" $)) }}{{ end }}
{{- $_ := set $leaves "etcd-ca" (dict
  "etcd" (list "orch-etcd" $etcdHosts)
  "etcd-root" (list "root" list)
  "etcd-controller" (list "orch-controller" list)
  "etcd-agent" (list "orch-agent" list)
  "etcd-extension" (list "orch-extension" list)) }}
{{- end }}

{{- range $authority, $issued := $leaves }}
{{- $stored := (lookup "v1" "Secret" $namespace (printf "%s-%s" $name $authority)).data }}
{{- $ca := "" }}
{{- if $stored }}
{{- $ca = buildCustomCert (get $stored "tls.crt") (get $stored "tls.key") }}
{{- else }}
{{- $ca = genCA (printf "%s-%s" $name $authority) 7300 }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}-{{ $authority }}
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
  labels:
    {{- include "orch.labels" (list $ "credentials") | nindent 4 }}
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}
{{- end }}

{{- range $leaf, $wanted := $issued }}
{{- $found := lookup "v1" "Secret" $namespace (printf "%s-%s" $name $leaf) }}
{{- $digest := list $wanted $ca.Cert $.Values.credentials.days | toJson | sha256sum }}
{{- $renewAfter := dig "metadata" "annotations" "orch.io/renew-after" "0" $found | atoi }}
{{- $data := $found.data }}
{{- if or (ne $digest (dig "metadata" "annotations" "orch.io/issued-for" "" $found)) (lt $renewAfter (unixEpoch now | atoi)) }}
  {{- $addresses := list }}{{ $hosts := list }}
  {{- range last $wanted }}
    {{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}{{ else }}{{ $hosts = append $hosts . }}{{ end }}
  {{- end }}
  {{- $new := genSignedCert (first $wanted) $addresses $hosts (int $.Values.credentials.days) $ca }}
  {{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $new.Cert) "tls.key" (b64enc $new.Key) }}
  {{- $renewAfter = add (unixEpoch now) (mul $.Values.credentials.days 57600) }}
{{- end }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}-{{ $leaf }}
  annotations:
    orch.io/issued-for: {{ quote $digest }}
    orch.io/renew-after: {{ quote $renewAfter }}
  labels:
    {{- include "orch.labels" (list $ "credentials") | nindent 4 }}
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}

{{- if not (lookup "v1" "Secret" $namespace (printf "%s-secrets-key" $name)) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-secrets-key
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
  labels:
    {{- include "orch.labels" (list $ "credentials") | nindent 4 }}
data:
  secrets.key: {{ printf "%s\n" (randBytes 32) | b64enc }}
{{- end }}
{{- end }}
