{{/* It takes (list $ IMAGE_VALUES). */}}
{{- define "orch.image" -}}
{{- $root := first . -}}
image: "{{ (last .).repository | default $root.Values.image.repository }}:{{ (last .).tag | default $root.Values.image.tag | default $root.Chart.AppVersion }}"
imagePullPolicy: {{ $root.Values.imagePullPolicy }}
{{- end -}}

{{/* These three take (list $ COMPONENT), where the component is a section of the values. */}}
{{- define "orch.podMetadata" -}}
{{- with (get (first .).Values (last .)).podAnnotations -}}
annotations: {{ toJson . }}
{{ end -}}
labels:
  {{- include "orch.labels" . | nindent 2 }}
{{- end -}}

{{- define "orch.placement" -}}
{{- $values := get (first .).Values (last .) -}}
enableServiceLinks: false
imagePullSecrets: {{ toJson (first .).Values.imagePullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
{{- with $values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- end -}}

{{- define "orch.antiAffinity" -}}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "orch.selector" . | fromYaml)) -}}
affinity:
  podAntiAffinity:
    {{- if eq (get (first .).Values (last .)).antiAffinity "required" }}
    requiredDuringSchedulingIgnoredDuringExecution: [{{ toJson $term }}]
    {{- else }}
    preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {{ toJson $term }}}]
    {{- end }}
{{- end -}}

{{- define "orch.nonRootPod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end -}}

{{- define "orch.confinedContainer" -}}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* It takes (list VOLUME SECRET). The mode is 0440. */}}
{{- define "orch.secretVolume" -}}
- name: {{ first . }}
  secret: {secretName: {{ last . | quote }}, defaultMode: 288}
{{- end -}}

{{/* It takes (list $ COMPONENT). */}}
{{- define "orch.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "orch.name" (first .) }}-{{ last . }}
  labels:
    {{- include "orch.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "orch.selector" . | nindent 6 }}
{{- end -}}
