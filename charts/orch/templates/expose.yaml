{{- if .Values.expose.enabled }}
{{- $ports := dict "api" .Values.expose.apiPort }}
{{- if .Values.etcd.bundled }}{{ $_ := set $ports "etcd" .Values.expose.etcdPort }}{{ end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "orch.name" . }}-exposed
  annotations: {{ toJson .Values.expose.annotations }}
  labels:
    {{- include "orch.labels" (list . "exposed") | nindent 4 }}
spec:
  type: {{ .Values.expose.type }}
  {{- with .Values.expose.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  {{- /* One address serves both: each port leads to those of the release's pods that have a port of its name. */}}
  selector:
    app.kubernetes.io/name: orch
    app.kubernetes.io/instance: {{ quote .Release.Name }}
  ports:
    {{- range $port, $number := $ports }}
    - name: {{ $port }}
      port: {{ $number }}
      targetPort: {{ $port }}
      {{- if eq $.Values.expose.type "NodePort" }}
      nodePort: {{ $number }}
      {{- end }}
    {{- end }}
{{- end }}
