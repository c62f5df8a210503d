# One instance on every Linux node, including those that join later.
apiVersion: orch.io/v1
kind: Job
metadata:
  name: load-report
spec:
  type: system
  groups:
    - name: report
      constraints:
        - {attribute: attr.kernel.name, operator: "=", value: linux}
      tasks:
        - name: report
          process:
            command: sh
            args: [-c, 'while cat /proc/loadavg; do sleep 60; done']
          resources: {cpu: 10m, memory: 16Mi}
