# A job for the Compose cluster, whose agents have busybox and cannot make sandboxes.
apiVersion: orch.io/v1
kind: Namespace
metadata:
  name: default
spec:
  allow: {unsandboxed: true}
---
apiVersion: orch.io/v1
kind: Job
metadata:
  name: hello
spec:
  type: system
  update: {minHealthyTime: 1s}
  groups:
    - name: hello
      tasks:
        - name: hello
          process:
            command: sh
            args: [-c, "while echo hello from $ORCH_NODE_NAME; do sleep 60; done"]
            sandbox: false
