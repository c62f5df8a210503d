# Three etcd members, two controllers and three agents, with TLS throughout. docs/installing.md says how to use it.

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-etcd-urls: &etcd-urls https://etcd-1:2379,https://etcd-2:2379,https://etcd-3:2379

x-etcd-settings: &etcd-settings
  ETCD_DATA_DIR: /var/lib/etcd/data
  ETCD_INITIAL_CLUSTER: etcd-1=https://etcd-1:2380,etcd-2=https://etcd-2:2380,etcd-3=https://etcd-3:2380
  ETCD_LISTEN_PEER_URLS: https://0.0.0.0:2380
  ETCD_LISTEN_CLIENT_URLS: https://0.0.0.0:2379
  ETCD_CLIENT_CERT_AUTH: "true"
  ETCD_TRUSTED_CA_FILE: /etc/etcd/ca.crt
  ETCD_CERT_FILE: /etc/etcd/tls.crt
  ETCD_KEY_FILE: /etc/etcd/tls.key
  ETCD_PEER_CLIENT_CERT_AUTH: "true"
  ETCD_PEER_CERT_ALLOWED_CN: orch-etcd
  ETCD_PEER_TRUSTED_CA_FILE: /etc/etcd/ca.crt
  ETCD_PEER_CERT_FILE: /etc/etcd/tls.crt
  ETCD_PEER_KEY_FILE: /etc/etcd/tls.key
  ETCD_ENABLE_GRPC_GATEWAY: "false"
  ETCD_AUTO_COMPACTION_RETENTION: 5m
  ETCD_SNAPSHOT_COUNT: "10000"
  ETCD_LOGGER: zap

x-etcd: &etcd
  <<: *confined
  image: orch-etcd:${ORCH_TAG:-0.1.0}
  restart: unless-stopped
  depends_on:
    init: {condition: service_completed_successfully}

x-controller: &controller
  <<: *confined
  image: orch:${ORCH_TAG:-0.1.0}
  restart: unless-stopped
  depends_on:
    etcd-roles: {condition: service_completed_successfully}
  environment:
    ORCHD_LISTEN: 0.0.0.0:7646
    ORCHD_TLS: /etc/orch/tls
    ORCHD_SIGNER: /etc/orch/signer
    ORCHD_SECRETS_KEY: /etc/orch/secrets.key
    ORCHD_ETCD: *etcd-urls
    ORCHD_ETCD_TLS: /etc/orch/etcd
    ORCHD_AGENT_ETCD_TLS: /etc/orch/agent-etcd
    ORCHD_COMPACT_EVERY: 0s
  volumes: ["controller-tls:/etc/orch:ro"]
  networks:
    default: {aliases: [controller]}
  healthcheck:
    test: [CMD, orchd, probe, "https://localhost:7646/readyz", --tls, /etc/orch/tls]
    interval: 3s

# Its tasks are processes inside its container, and end with that.
x-agent: &agent
  image: orch-busybox:${ORCH_TAG:-0.1.0}
  restart: unless-stopped
  init: true
  depends_on: [controller-1, controller-2]
  entrypoint: [sh, -ec]
  command:
    - |
      orchd join --server https://controller:7646 --tls /etc/orch/enroller
      exec orchd agent --listen 0.0.0.0:7647 --drivers process

services:
  # Each service mounts only the credentials that are its own.
  init:
    image: orch-busybox:${ORCH_TAG:-0.1.0}
    entrypoint: [sh, -ec]
    command:
      - |
        orchd init /pki --server https://localhost:${ORCH_PORT_1:-7646} \
          --host controller --host controller-1 --host controller-2 \
          --etcd-host etcd-1 --etcd-host etcd-2 --etcd-host etcd-3
        chown -R orch /pki/etcd /pki/etcd-root /pki/controller
    volumes:
      - pki:/pki
      - etcd-tls:/pki/etcd
      - etcd-root-tls:/pki/etcd-root
      - controller-tls:/pki/controller
      - enroller-tls:/pki/enroller

  etcd-1:
    <<: *etcd
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-1
      ETCD_INITIAL_ADVERTISE_PEER_URLS: https://etcd-1:2380
      ETCD_ADVERTISE_CLIENT_URLS: https://etcd-1:2379
    volumes: ["etcd-tls:/etc/etcd:ro", "etcd-1:/var/lib/etcd"]

  etcd-2:
    <<: *etcd
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-2
      ETCD_INITIAL_ADVERTISE_PEER_URLS: https://etcd-2:2380
      ETCD_ADVERTISE_CLIENT_URLS: https://etcd-2:2379
    volumes: ["etcd-tls:/etc/etcd:ro", "etcd-2:/var/lib/etcd"]

  etcd-3:
    <<: *etcd
    environment:
      <<: *etcd-settings
      ETCD_NAME: etcd-3
      ETCD_INITIAL_ADVERTISE_PEER_URLS: https://etcd-3:2380
      ETCD_ADVERTISE_CLIENT_URLS: https://etcd-3:2379
    volumes: ["etcd-tls:/etc/etcd:ro", "etcd-3:/var/lib/etcd"]

  etcd-roles:
    <<: *confined
    image: orch:${ORCH_TAG:-0.1.0}
    depends_on: [etcd-1, etcd-2, etcd-3]
    command: [init-etcd, --etcd, *etcd-urls, --etcd-tls, /etc/orch]
    volumes: ["etcd-root-tls:/etc/orch:ro"]

  controller-1:
    <<: *controller
    command: [controller, "--advertise-url=https://controller-1:7646"]
    ports: ["127.0.0.1:${ORCH_PORT_1:-7646}:7646"]

  controller-2:
    <<: *controller
    command: [controller, "--advertise-url=https://controller-2:7646"]
    ports: ["127.0.0.1:${ORCH_PORT_2:-7656}:7646"]

  agent-1:
    <<: *agent
    hostname: agent-1
    volumes: ["enroller-tls:/etc/orch/enroller:ro", "agent-1:/var/lib/orch"]

  agent-2:
    <<: *agent
    hostname: agent-2
    volumes: ["enroller-tls:/etc/orch/enroller:ro", "agent-2:/var/lib/orch"]

  agent-3:
    <<: *agent
    hostname: agent-3
    volumes: ["enroller-tls:/etc/orch/enroller:ro", "agent-3:/var/lib/orch"]

volumes:
  pki:
  etcd-tls:
  etcd-root-tls:
  controller-tls:
  enroller-tls:
  etcd-1:
  etcd-2:
  etcd-3:
  agent-1:
  agent-2:
  agent-3:
