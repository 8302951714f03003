# Do not apply this yet: it runs `sacin serve`, which does not exist.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: sacin
resources: [server.yaml]
configMapGenerator:
  - name: model-server
    literals:
      - MODEL=models:/movie_reviews@champion
      - MLFLOW_TRACKING_URI=http://mlflow:5000
images:
  - name: sacin-serving
    newName: sacin-serving  # where you pushed it
    newTag: latest
