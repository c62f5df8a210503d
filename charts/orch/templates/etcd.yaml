{{- if .Values.etcd.bundled }}
{{- $name := printf "%s-etcd" (include "orch.name" .) }}
{{- $domain := include "orch.etcdDomain" . }}
{{- $self := list . "etcd" }}
{{- $members := list }}
{{- range until 3 }}{{ $members = append $members (printf "%s-%d=https://%s-%d.%s:2380" $name . $name . $domain) }}{{ end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels:
    {{- include "orch.labels" $self | nindent 4 }}
spec:
  replicas: 3
  serviceName: {{ $name }}
  {{- /* No member is ready before a second has started. */}}
  podManagementPolicy: Parallel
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
      containers:
        - name: etcd
          {{- include "orch.image" (list . .Values.etcd.image) | nindent 10 }}
          {{- include "orch.confinedContainer" . | nindent 10 }}
          command: [/usr/local/bin/etcd]
          args:
            - --name=$(POD_NAME)
            - --data-dir=/var/lib/etcd/data
            - --initial-cluster={{ join "," $members }}
            - --initial-cluster-token={{ $domain }}
            - --initial-advertise-peer-urls=https://$(POD_NAME).{{ $domain }}:2380
            - --advertise-client-urls=https://$(POD_NAME).{{ $domain }}:2379
            - --listen-peer-urls=https://0.0.0.0:2380
            - --listen-client-urls=https://0.0.0.0:2379
            - --listen-metrics-urls=http://0.0.0.0:2381
            - --client-cert-auth
            - --trusted-ca-file=/etc/etcd/ca.crt
            - --cert-file=/etc/etcd/tls.crt
            - --key-file=/etc/etcd/tls.key
            - --peer-client-cert-auth
            {{- /* Otherwise an agent's certificate would pass for a member's. */}}
            - --peer-cert-allowed-cn=orch-etcd
            - --peer-trusted-ca-file=/etc/etcd/ca.crt
            - --peer-cert-file=/etc/etcd/tls.crt
            - --peer-key-file=/etc/etcd/tls.key
            - --enable-grpc-gateway=false
            - --auto-compaction-mode=periodic
            - --auto-compaction-retention=5m
            - --quota-backend-bytes={{ mul .Values.etcd.quotaGi 1073741824 }}
            - --snapshot-count=10000
            - --logger=zap
            {{- range .Values.etcd.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: etcd, containerPort: 2379}
            - {name: peer, containerPort: 2380}
            - {name: metrics, containerPort: 2381}
          {{- /* A full etcd still serves reads and deletes. No liveness probe: a restart mends neither lost quorum nor a slow start. */}}
          readinessProbe:
            httpGet: {port: metrics, path: "/health?exclude=NOSPACE"}
            periodSeconds: 3
            timeoutSeconds: 5
          resources: {{ toJson .Values.etcd.resources }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/etcd}
            - {name: tls, mountPath: /etc/etcd, readOnly: true}
      volumes:
        {{- include "orch.secretVolume" (list "tls" $name) | nindent 8 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.etcd.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.etcd.storage.size }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels:
    {{- include "orch.labels" $self | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "orch.selector" $self | nindent 4 }}
  ports:
    - {name: etcd, port: 2379, targetPort: etcd}
    - {name: peer, port: 2380, targetPort: peer}
    - {name: metrics, port: 2381, targetPort: metrics}
---
{{ include "orch.disruptionBudget" $self }}
{{- end }}
