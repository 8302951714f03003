apiVersion: v1
kind: Service
metadata:
  name: mlflow
spec:
  selector: {app: mlflow}
  ports: [{port: 5000}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mlflow
spec:
  strategy: {type: Recreate}  # two servers must not create the tables at once
  selector:
    matchLabels: {app: mlflow}
  template:
    metadata:
      labels: {app: mlflow}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: mlflow
          image: sacin-mlflow
          args:
            - server
            - --host=0.0.0.0
            - --workers=2
            - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
            - --artifacts-destination=s3://mlflow
            # MLflow refuses any other Host header. localhost is for port-forwarding.
            - --allowed-hosts=mlflow:5000,mlflow.sacin:5000,mlflow.sacin.svc:5000,mlflow.sacin.svc.cluster.local:5000,localhost:*,127.0.0.1:*
          env:
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}  # sacin runs none
            # Clients get signed links to this address, so it must resolve in their namespaces too.
            - {name: AWS_ENDPOINT_URL, value: "http://minio.sacin:9000"}
            - name: AWS_ACCESS_KEY_ID
              valueFrom: {secretKeyRef: {name: passwords, key: S3_ACCESS_KEY}}
            - name: AWS_SECRET_ACCESS_KEY
              valueFrom: {secretKeyRef: {name: passwords, key: S3_SECRET_KEY}}
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: passwords, key: POSTGRES_PASSWORD}}
          ports: [{containerPort: 5000}]
          startupProbe:
            httpGet: {path: /health, port: 5000}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /health, port: 5000}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /health, port: 5000}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
