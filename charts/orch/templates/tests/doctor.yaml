{{- $name := include "orch.name" . }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-doctor
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
  labels:
    {{- include "orch.labels" (list . "test") | nindent 4 }}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  {{- include "orch.placement" (list . "controller") | nindent 2 }}
  {{- include "orch.nonRootPod" . | nindent 2 }}
  containers:
    - name: doctor
      {{- include "orch.image" (list . .Values.image) | nindent 6 }}
      {{- include "orch.confinedContainer" . | nindent 6 }}
      command: [orchctl, doctor]
      args:
        - --server={{ include "orch.apiUrl" . }}
        - --tls=/etc/orch/admin
      volumeMounts:
        - {name: admin, mountPath: /etc/orch/admin, readOnly: true}
  volumes:
    {{- include "orch.secretVolume" (list "admin" (printf "%s-admin" $name)) | nindent 4 }}
