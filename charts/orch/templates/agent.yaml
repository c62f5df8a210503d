{{- if .Values.agent.enabled }}
{{- $name := include "orch.name" . }}
{{- $self := list . "agent" }}
{{- $agent := .Values.agent }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}-agent
  labels:
    {{- include "orch.labels" $self | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "orch.selector" $self | nindent 6 }}
  template:
    metadata:
      {{- include "orch.podMetadata" $self | nindent 6 }}
    spec:
      automountServiceAccountToken: false
      {{- include "orch.placement" $self | nindent 6 }}
      {{- if $agent.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- /* The pod's own first process then collects the shims that have ended. */}}
      shareProcessNamespace: true
      securityContext: {runAsUser: 0, runAsGroup: 0}
      initContainers:
        - name: join
          {{- include "orch.image" (list . $agent.image) | nindent 10 }}
          {{- include "orch.confinedContainer" . | nindent 10 }}
          command: [orchd, join]
          args:
            - --server={{ include "orch.apiUrl" . }}
            - --tls=/etc/orch/enroller
            - --name=$(NODE_NAME)
            - {{ printf "--data-dir=%s" $agent.dataDir | quote }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          resources: {{ toJson $agent.resources }}
          volumeMounts:
            - {name: data, mountPath: {{ quote $agent.dataDir }}}
            - {name: enroller, mountPath: /etc/orch/enroller, readOnly: true}
      containers:
        - name: agent
          {{- include "orch.image" (list . $agent.image) | nindent 10 }}
          securityContext: {privileged: {{ $agent.privileged }}}
          command: [orchd, agent]
          args:
            - {{ printf "--data-dir=%s" $agent.dataDir | quote }}
            - --listen=0.0.0.0:{{ $agent.port }}
            - --advertise=$(POD_IP)
            - --server={{ include "orch.apiUrl" . }}
            - --etcd={{ include "orch.etcdUrls" . }}
            - --drivers={{ join "," $agent.drivers }}
            - --log-format={{ .Values.logFormat }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: agent, containerPort: {{ $agent.port }}}
          readinessProbe:
            httpGet: {scheme: HTTPS, port: agent, path: /readyz}
            periodSeconds: 3
            timeoutSeconds: 5
          resources: {{ toJson $agent.resources }}
          volumeMounts:
            {{- /* The node's engine binds tasks' folders by the paths that the agent knows them by. */}}
            - name: data
              mountPath: {{ quote $agent.dataDir }}
              {{- if $agent.privileged }}
              mountPropagation: Bidirectional
              {{- end }}
            {{- if has "docker" $agent.drivers }}
            - {name: docker, mountPath: /var/run/docker.sock}
            {{- end }}
      volumes:
        - name: data
          hostPath: {path: {{ quote $agent.dataDir }}, type: DirectoryOrCreate}
        {{- if has "docker" $agent.drivers }}
        - name: docker
          hostPath: {path: {{ quote $agent.dockerSocket }}, type: Socket}
        {{- end }}
        {{- include "orch.secretVolume" (list "enroller" (printf "%s-enroller" $name)) | nindent 8 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-agent
  labels:
    {{- include "orch.labels" $self | nindent 4 }}
spec:
  clusterIP: None
  selector:
    {{- include "orch.selector" $self | nindent 4 }}
  ports:
    - {name: agent, port: {{ $agent.port }}, targetPort: agent}
{{- end }}
