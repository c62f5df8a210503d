# /etc/orch/controller.yaml. Each key is a flag of `orchd controller`. The folder is controller/ from `orchd init`.
etcd: ["https://etcd-1.example.com:2379", "https://etcd-2.example.com:2379", "https://etcd-3.example.com:2379"]
listen: 0.0.0.0:7646
tls: /etc/orch/controller/tls
signer: /etc/orch/controller/signer
secrets-key: /etc/orch/controller/secrets.key
etcd-tls: /etc/orch/controller/etcd
agent-etcd-tls: /etc/orch/controller/agent-etcd
# etcd compacts itself, with --auto-compaction-retention=5m.
compact-every: 0s
