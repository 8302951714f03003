# Each stage lists only the code and settings that it uses, so a new target or a new plot never
# retrains. tests/test_graph.py holds this file to the stages' imports and to stages/graph.py.
stages:
  # Writes a file for each stage with what DVC cannot watch: hashes of the folders that settings
  # name, the values that the method chooses, and `train` without its checkpoint settings.
  identify:
    foreach: ${datasets}
    do:
      cmd: sacin stage identify "${item}" --params params.yaml
      always_changed: true
      deps:
        - src/sacin/stages/identify.py
      params: [train]
      outs:
        - out/${item}/identity

  ingest:
    foreach: ${datasets}
    do:
      cmd: sacin stage ingest "${item}" --params params.yaml
      deps:
        - data
        - out/${item}/identity/ingest.json
        - src/sacin/stages/ingest.py
        - src/sacin/data
        - src/sacin/shape.py
        - src/sacin/task.py
      params: [data]
      outs:
        - out/${item}/splits

  validate:
    foreach: ${datasets}
    do:
      cmd: sacin stage validate "${item}" --params params.yaml
      deps:
        - out/${item}/splits
        - src/sacin/stages/validate.py
        - src/sacin/data/dataset.py
        - src/sacin/data/expectations.py
      outs:
        - out/${item}/validation.json

  profile:
    foreach: ${datasets}
    do:
      cmd: sacin stage profile "${item}" --params params.yaml
      deps:
        - out/${item}/splits
        - out/${item}/validation.json
        - out/${item}/identity/profile.json
        - src/sacin/stages/profile.py
        - src/sacin/data/dataset.py
        - src/sacin/data/baseline.py
        - src/sacin/data/labels.py
        - src/sacin/data/profile.py
        - src/sacin/data/svm.py
        - src/sacin/methods.py
        - src/sacin/nn/families
        - src/sacin/nn/pretrained.py
        - src/sacin/routing/correctness.py
        - src/sacin/runtime/hashing.py
      params: [method, model]
      outs:
        - out/${item}/profile

  train:
    foreach: ${datasets}
    do:
      cmd: sacin stage train "${item}" --params params.yaml
      deps:
        - out/${item}/splits
        - out/${item}/profile
        - out/${item}/identity/train.json
        - src/sacin/stages/train.py
        - src/sacin/data/dataset.py
        - src/sacin/data/svm.py
        - src/sacin/methods.py
        - src/sacin/nn
        - src/sacin/runtime/batches.py
        - src/sacin/runtime/hashing.py
        - src/sacin/runtime/ngrams.py
        - src/sacin/runtime/tokens.py
        - src/sacin/task.py
        - src/sacin/training
      params: [method, seed, model]
      outs:
        - out/${item}/trained
        - out/${item}/history.json

  export:
    foreach: ${datasets}
    do:
      cmd: sacin stage export "${item}" --params params.yaml
      deps:
        - out/${item}/splits
        - out/${item}/trained
        - out/${item}/identity/export.json
        - src/sacin/stages/export.py
        - src/sacin/data/dataset.py
        - src/sacin/export
        - src/sacin/methods.py
        - src/sacin/nn
        - src/sacin/routing/calibration.py
        - src/sacin/routing/cascade.py
        - src/sacin/routing/policies.py
        - src/sacin/runtime
      params: [export]
      outs:
        - out/${item}/exported

  record:
    foreach: ${datasets}
    do:
      cmd: sacin stage record "${item}" --params params.yaml
      deps:
        - out/${item}/splits
        - out/${item}/exported
        - src/sacin/stages/record.py
        - src/sacin/data/dataset.py
        - src/sacin/nn
        - src/sacin/routing/recording.py
        - src/sacin/runtime
      params: [backend]
      outs:
        - out/${item}/logits

  calibrate:
    foreach: ${datasets}
    do:
      cmd: sacin stage calibrate "${item}" --params params.yaml
      deps:
        - out/${item}/splits
        - out/${item}/exported
        - out/${item}/logits
        - out/${item}/identity/calibrate.json
        - src/sacin/stages/calibrate.py
        - src/sacin/stages/recorded.py
        - src/sacin/data/dataset.py
        - src/sacin/methods.py
        - src/sacin/routing
        - src/sacin/runtime/manifest.py
      params: [method, seed, backend, data, model, export, calibrate]
      outs:
        - out/${item}/model

  evaluate:
    foreach: ${datasets}
    do:
      cmd: sacin stage evaluate "${item}" --params params.yaml
      deps:
        - out/${item}/splits
        - out/${item}/validation.json
        - out/${item}/profile
        - out/${item}/logits
        - out/${item}/model
        - src/sacin/stages/evaluate.py
        - src/sacin/stages/recorded.py
        - src/sacin/data/dataset.py
        - src/sacin/reporting
        - src/sacin/routing
        - src/sacin/runtime
      params: [backend, threads]
      outs:
        - out/${item}/report.html
        - out/${item}/review.csv
      metrics:
        - out/${item}/metrics.json
      plots:
        - out/${item}/plots

  publish:
    foreach: ${datasets}
    do:
      cmd: sacin stage publish "${item}" --params params.yaml
      deps:
        - out/${item}/splits
        - out/${item}/history.json
        - out/${item}/logits
        - out/${item}/model
        - out/${item}/metrics.json
        - out/${item}/plots
        - out/${item}/report.html
        - src/sacin/stages/publish.py
        - src/sacin/stages/recorded.py
        - src/sacin/data/dataset.py
        - src/sacin/reporting/gate.py
        - src/sacin/reporting/pyfunc.py
        - src/sacin/reporting/registry.py
        - src/sacin/reporting/tracking.py
        - src/sacin/routing/correctness.py
        - src/sacin/routing/recording.py
        - src/sacin/runtime/manifest.py
      params: [backend, publish]
      outs:
        - out/${item}/mlflow.json:
            cache: false  # or DVC would restore it from its run cache, and log nothing
