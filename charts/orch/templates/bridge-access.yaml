{{- if .Values.bridge.enabled }}
{{- $account := printf "%s-bridge" (include "orch.name" .) }}
{{- /* Releases of one name in two namespaces must not share a ClusterRole. */}}
{{- $role := printf "%s:%s" .Release.Namespace $account }}
{{- $labels := include "orch.labels" (list . "bridge") | fromYaml | toJson }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $account "namespace" .Release.Namespace) | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $account }}, labels: {{ $labels }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "{{ $role }}:jobs", labels: {{ $labels }}}
rules:
  - {apiGroups: [orch.io], resources: [jobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [orch.io], resources: [jobs/status], verbs: [patch]}
{{- range .Values.bridge.namespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not . }}Cluster{{ end }}RoleBinding
metadata: {name: "{{ $role }}:jobs", {{ with . }}namespace: {{ quote . }}, {{ end }}labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $role }}:jobs"}
subjects: {{ $subjects }}
{{- end }}
---
{{- /* The UID of kube-system tells this cluster's jobs from another's. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "{{ $role }}:identity", labels: {{ $labels }}}
rules:
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "{{ $role }}:identity", labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $role }}:identity"}
subjects: {{ $subjects }}
{{- end }}
