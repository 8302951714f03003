# MLflow has no log-in, so it and the object store admit only this namespace and those labelled
# sacin-client=true. The database admits only MLflow.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: clients
spec:
  podSelector:
    matchExpressions: [{key: app, operator: In, values: [mlflow, minio]}]
  ingress:
    - from:
        - podSelector: {}
        - namespaceSelector:
            matchLabels: {sacin-client: "true"}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postgres
spec:
  podSelector:
    matchLabels: {app: postgres}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: mlflow}
