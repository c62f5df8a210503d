# /etc/orch/agent.yaml. Each key is a flag of `orchd agent`.
listen: 0.0.0.0:7647
datacenter: dc1
