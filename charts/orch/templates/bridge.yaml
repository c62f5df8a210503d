{{- if .Values.bridge.enabled }}
{{- $name := printf "%s-bridge" (include "orch.name" .) }}
{{- $self := list . "bridge" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels:
    {{- include "orch.labels" $self | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels:
      {{- include "orch.selector" $self | nindent 6 }}
  template:
    metadata:
      {{- include "orch.podMetadata" $self | nindent 6 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "orch.placement" $self | nindent 6 }}
      {{- include "orch.nonRootPod" . | nindent 6 }}
      containers:
        - name: bridge
          {{- include "orch.image" (list . .Values.image) | nindent 10 }}
          {{- include "orch.confinedContainer" . | nindent 10 }}
          command: [orch-bridge]
          args:
            - --server={{ include "orch.apiUrl" . }}
            - --tls=/etc/orch/tls
            - --listen=0.0.0.0:8080
            - --log-format={{ .Values.logFormat }}
            {{- range .Values.bridge.namespaces }}
            - {{ printf "--namespace=%s" . | quote }}
            {{- end }}
          ports:
            - {name: health, containerPort: 8080}
          readinessProbe:
            httpGet: {port: health, path: /readyz}
            periodSeconds: 3
          livenessProbe:
            httpGet: {port: health, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.bridge.resources }}
          volumeMounts:
            - {name: tls, mountPath: /etc/orch/tls, readOnly: true}
      volumes:
        {{- include "orch.secretVolume" (list "tls" $name) | nindent 8 }}
{{- if .Values.bridge.installDefinition }}
{{- $definition := .Files.Get "files/jobs.orch.io.yaml" | fromYaml }}
{{- /* Deleting it would delete every Job object. */}}
{{- $_ := set $definition.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $definition }}
{{- end }}
{{- end }}
