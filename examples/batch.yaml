# Four shards of work, each run to its end once. `orchctl logs` shows what they printed.
apiVersion: orch.io/v1
kind: Job
metadata:
  name: shards
spec:
  type: batch
  groups:
    - name: shard
      count: 4
      tasks:
        - name: work
          process:
            command: sh
            args: [-c, 'echo "shard ${ORCH_ALLOC_INDEX} ran on ${ORCH_NODE_NAME}"']
          resources: {cpu: 50m, memory: 16Mi}
