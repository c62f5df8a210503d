apiVersion: orch.io/v1
kind: Job
metadata:
  name: report
spec:
  type: batch
  dependsOn:
    - {job: proxy, condition: healthy}
  periodic:
    schedules: ["0 * * * *"]
    timeZone: Europe/Lisbon
    noOverlap: true
  groups:
    - name: report
      timeLimit: 1m
      tasks:
        - name: report
          process:
            command: python3
            args:
              - -c
              - |
                import http.client, json, os
                shop = http.client.HTTPConnection(os.environ["SHOP"])
                shop.request("GET", "/")
                print(len(json.load(shop.getresponse())["products"]), "products")
          resources: {cpu: 100m, memory: 64Mi}
          templates:
            - env: true
              changeMode: noop
              data: |
                {{ range service "shop" }}SHOP={{ .Address }}:{{ .Port }}
                {{ end }}
