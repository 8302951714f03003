apiVersion: v1
kind: Service
metadata:
  name: minio
spec:
  selector: {app: minio}
  ports: [{port: 9000}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: minio
spec:
  serviceName: minio
  selector:
    matchLabels: {app: minio}
  template:
    metadata:
      labels: {app: minio}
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
        - name: minio
          image: minio/minio:RELEASE.2025-04-22T22-12-26Z
          # A folder at the top of the drive is a bucket.
          command: [sh, -c, "mkdir -p /data/mlflow /data/sacin && exec minio server /data"]
          env:
            - {name: HOME, value: /tmp}
            - {name: MINIO_UPDATE, value: "off"}
            - {name: MINIO_BROWSER, value: "off"}
            - name: MINIO_ROOT_USER
              valueFrom: {secretKeyRef: {name: passwords, key: S3_ACCESS_KEY}}
            - name: MINIO_ROOT_PASSWORD
              valueFrom: {secretKeyRef: {name: passwords, key: S3_SECRET_KEY}}
          ports: [{containerPort: 9000}]
          startupProbe:
            httpGet: {path: /minio/health/live, port: 9000}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /minio/health/ready, port: 9000}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /minio/health/live, port: 9000}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 2Gi}
            limits: {memory: 2Gi}
          volumeMounts: [{name: data, mountPath: /data}]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 100Gi}}
