apiVersion: orch.io/v1
kind: Job
metadata:
  name: migrate
spec:
  type: batch
  groups:
    - name: migrate
      timeLimit: 5m
      volumes:
        - {name: data, source: shop}
      tasks:
        - name: migrate
          process:
            command: python3
            args:
              - -c
              - |
                import sqlite3
                sqlite3.connect("data/shop.db").executescript("""
                    create table if not exists products (name text primary key, cents integer);
                    insert or ignore into products values ('kettle', 2400), ('teapot', 1850);
                """)
          volumeMounts:
            - {volume: data, destination: data}
          resources: {cpu: 100m, memory: 64Mi}
