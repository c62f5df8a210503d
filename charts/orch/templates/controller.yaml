{{- $name := include "orch.name" . }}
{{- $self := list . "controller" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-controller
  labels:
    {{- include "orch.labels" $self | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  strategy:
    rollingUpdate:
      {{- /* With one replica to a node, a further one may have nowhere to go. */}}
      maxUnavailable: {{ ternary 1 0 (eq .Values.controller.antiAffinity "required") }}
      maxSurge: 1
  selector:
    matchLabels:
      {{- include "orch.selector" $self | nindent 6 }}
  template:
    metadata:
      {{- include "orch.podMetadata" $self | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      {{- include "orch.placement" $self | nindent 6 }}
      {{- include "orch.antiAffinity" $self | nindent 6 }}
      {{- include "orch.nonRootPod" . | nindent 6 }}
      {{- if .Values.etcd.bundled }}
      initContainers:
        - name: etcd-roles
          {{- include "orch.image" (list . .Values.image) | nindent 10 }}
          {{- include "orch.confinedContainer" . | nindent 10 }}
          command: [orchd, init-etcd]
          args:
            - --etcd={{ include "orch.etcdUrls" . }}
            - --etcd-tls=/etc/orch/etcd-root
          resources: {{ toJson .Values.controller.resources }}
          volumeMounts:
            - {name: etcd-root, mountPath: /etc/orch/etcd-root, readOnly: true}
      {{- end }}
      containers:
        - name: controller
          {{- include "orch.image" (list . .Values.image) | nindent 10 }}
          {{- include "orch.confinedContainer" . | nindent 10 }}
          command: [orchd, controller]
          args:
            - --listen=0.0.0.0:7646
            - --advertise-url=https://$(POD_IP):7646
            - --tls=/etc/orch/tls
            - --signer=/etc/orch/signer
            - --secrets-key=/etc/orch/secrets/secrets.key
            - --etcd={{ include "orch.etcdUrls" . }}
            - --etcd-tls=/etc/orch/etcd
            - --agent-etcd-tls=/etc/orch/agent-etcd
            - --log-format={{ .Values.logFormat }}
            - --shutdown-delay=5s
            {{- if .Values.etcd.bundled }}
            - --etcd-quota={{ .Values.etcd.quotaGi }}Gi
            {{- else }}
            - {{ printf "--etcd-prefix=%s" .Values.etcd.external.prefix | quote }}
            {{- end }}
            {{- /* The bundled etcd compacts itself, and another is its owner's to compact. */}}
            - --compact-every=0s
            {{- if .Values.expose.enabled }}
            - --agent-server=https://{{ include "orch.exposedHost" . }}:{{ .Values.expose.apiPort }}
            {{- if .Values.etcd.bundled }}
            - --agent-etcd=https://{{ include "orch.exposedHost" . }}:{{ .Values.expose.etcdPort }}
            {{- end }}
            {{- end }}
            {{- range .Values.controller.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: api, containerPort: 7646}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: api, path: /readyz}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {scheme: HTTPS, port: api, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.controller.resources }}
          volumeMounts:
            - {name: tls, mountPath: /etc/orch/tls, readOnly: true}
            - {name: signer, mountPath: /etc/orch/signer, readOnly: true}
            - {name: secrets, mountPath: /etc/orch/secrets, readOnly: true}
            - {name: etcd, mountPath: /etc/orch/etcd, readOnly: true}
            - {name: agent-etcd, mountPath: /etc/orch/agent-etcd, readOnly: true}
      volumes:
        {{- include "orch.secretVolume" (list "tls" (printf "%s-controller" $name)) | nindent 8 }}
        {{- include "orch.secretVolume" (list "signer" (printf "%s-ca" $name)) | nindent 8 }}
        {{- include "orch.secretVolume" (list "secrets" (printf "%s-secrets-key" $name)) | nindent 8 }}
        {{- include "orch.secretVolume" (list "etcd" (include "orch.etcdSecret" $self)) | nindent 8 }}
        {{- include "orch.secretVolume" (list "agent-etcd" (include "orch.etcdSecret" (list . "agent"))) | nindent 8 }}
        {{- if .Values.etcd.bundled }}
        {{- include "orch.secretVolume" (list "etcd-root" (printf "%s-etcd-root" $name)) | nindent 8 }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- include "orch.labels" $self | nindent 4 }}
spec:
  selector:
    {{- include "orch.selector" $self | nindent 4 }}
  ports:
    - {name: api, port: 7646, targetPort: api}
---
{{ include "orch.disruptionBudget" $self }}
