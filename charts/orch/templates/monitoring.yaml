{{- $name := include "orch.name" . }}
{{- $labels := merge (dict) .Values.monitoring.labels (include "orch.labels" (list . "monitoring") | fromYaml) | toJson }}
{{- if .Values.monitoring.serviceMonitor }}
{{- $scraped := dict "controller" (list "api" (include "orch.apiHost" .)) }}
{{- if .Values.agent.enabled }}{{ $_ := set $scraped "agent" (list "agent" "agent.orch") }}{{ end }}
{{- range $component, $target := $scraped }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: {{ $name }}-{{ $component }}, labels: {{ $labels }}}
spec:
  selector:
    matchLabels:
      {{- include "orch.selector" (list $ $component) | nindent 6 }}
  endpoints:
    - port: {{ first $target }}
      scheme: https
      interval: {{ quote $.Values.monitoring.interval }}
      honorLabels: true
      tlsConfig:
        serverName: {{ last $target }}
        ca: {secret: {name: {{ $name }}-monitor, key: ca.crt}}
        cert: {secret: {name: {{ $name }}-monitor, key: tls.crt}}
        keySecret: {name: {{ $name }}-monitor, key: tls.key}
{{- end }}
{{- end }}
{{- if .Values.monitoring.alertRules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: {{ $name }}, labels: {{ $labels }}}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
