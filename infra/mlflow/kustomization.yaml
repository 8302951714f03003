# MLflow, its database and an object store. Nothing here is reachable from outside the cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sacin
resources:
  - namespace.yaml
  - postgres.yaml
  - minio.yaml
  - mlflow.yaml
  - network.yaml
# There are no default passwords: without this file, which git ignores, nothing is applied.
secretGenerator:
  - name: passwords
    envs: [passwords.env]
images:
  - name: sacin-mlflow
    newName: sacin-mlflow  # where you pushed it
    newTag: latest
