# A real key belongs in no file: `orchctl create secret` reads one from standard input.
apiVersion: orch.io/v1
kind: Secret
metadata:
  name: shop
stringData:
  signing-key: not-much-of-a-secret
