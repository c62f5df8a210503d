{{- if .Values.bridge.enabled }}
{{- $account := printf "%s-bridge" (include "orch.name" .) }}
{{- /* Releases of one name in two namespaces must not share a ClusterRole. */}}
{{- $role := printf "%s:%s" .Release.Namespace $account }}
{{- $labels := include "orch.labels" (list . "bridge") | fromYaml | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $account }}, labels: {{ $labels }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ quote $role }}, labels: {{ $labels }}}
rules:
  - {apiGroups: [orch.io], resources: [jobs], verbs: [get, list, watch, patch]}
  - {apiGroups: [orch.io], resources: [jobs/status], verbs: [patch]}
  # Its UID tells this cluster's jobs from another's.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
---
# Even for a few namespaces: a RoleBinding would be deleted with its namespace, before the jobs there are cleaned up.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ quote $role }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
