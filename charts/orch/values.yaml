# `make images` builds orch and orch-etcd. Push them to a registry that the cluster can pull from.
image:
  repository: orch
  # The chart's appVersion unless set.
  tag: ""
imagePullPolicy: IfNotPresent
imagePullSecrets: []
clusterDomain: cluster.local
logFormat: json

credentials:
  # Make the certificates and the secrets key, and keep them across upgrades. That needs a Helm that can read the
  # cluster. With `helm template` or Argo CD, turn it off and make the Secrets yourself: see docs/kubernetes.md.
  generate: true
  # How long certificates last. An upgrade renews those that are in their last third.
  days: 1095

controller:
  replicas: 2
  # More flags, such as --node-grace=30s.
  extraArgs: []
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  # preferred or required: whether replicas may share a node when they must.
  antiAffinity: preferred
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

etcd:
  # Three members, each with a volume. Turn it off to use `external`.
  bundled: true
  image:
    # Any image with /usr/local/bin/etcd will do. Prefer 3.5.33, 3.6.14 or later.
    repository: orch-etcd
    tag: ""
  quotaGi: 2
  storage:
    size: 8Gi
    className: ""
  extraArgs: []
  resources:
    requests: {cpu: 200m, memory: 512Mi}
  antiAffinity: preferred
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}
  external:
    # Client URLs, which agents must be able to reach too.
    urls: []
    prefix: /orch/v1/
    # Secrets with ca.crt, tls.crt and tls.key, for the etcd users orch-controller and orch-agent.
    controllerSecret: ""
    agentSecret: ""

# One Service through which agents and users outside Kubernetes reach the API and the bundled etcd.
expose:
  enabled: false
  # The name or IP address that they use. It goes into the certificates.
  host: ""
  # LoadBalancer or NodePort. With NodePort the two ports are node ports, such as 30646 and 30379.
  type: LoadBalancer
  apiPort: 7646
  etcdPort: 2379
  annotations: {}
  loadBalancerSourceRanges: []

# An agent on each Kubernetes node.
agent:
  enabled: false
  # Like `image`, which is used where these are empty.
  image:
    repository: ""
    tag: ""
  # docker runs tasks on the node's own engine, where they outlive the pod. process runs them inside it, and they do not.
  drivers: [docker]
  dockerSocket: /var/run/docker.sock
  dataDir: /var/lib/orch
  port: 7647
  # Tasks' ports and checks are on the node's network.
  hostNetwork: true
  # Needed to keep secrets in memory, and for the limits and sandboxes of process tasks.
  privileged: true
  extraArgs: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

# Runs this Kubernetes cluster's orch.io Job objects on orch.
bridge:
  enabled: false
  # All unless some are named.
  namespaces: []
  installDefinition: true
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""
  podAnnotations: {}

# These need the Prometheus operator's definitions.
monitoring:
  serviceMonitor: false
  alertRules: false
  interval: 30s
  labels: {}
