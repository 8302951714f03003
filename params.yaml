# Every setting; docs/settings.md has the reference.
# `sacin run` takes the same keys by --set KEY=VALUE or --params FILE.
# The values are the defaults, except data.max_train_rows, which keeps the quick start quick.

# Catalog names, or files in the folder data/. Each gets out/<name>/. The catalog:
# movie_reviews, sst2, sst2_sentences, yelp_full, ag_news, 20newsgroups,
# weibo, weibo_no_tags, book_review, lcqmc
datasets: [movie_reviews]

# sacin, deebert, fastbert, pabee, berxit, cascadebert, ternarybert, prado or pqrnn, which train
# (docs/other-methods.md); or accelerate, for a model.backbone that is a finished classifier
# (docs/accelerate.md). It chooses each setting below that is marked *, unless you set that one too.
method: sacin
seed: 0         # initial weights, batch order and dropout
threads: null   # null: the CPUs that the process may use
device: auto    # where torch runs: auto, cpu or cuda
backend: onnx   # what will serve, and so what is calibrated: onnx (int8, CPU) or torch (fp16 on a GPU)

data:
  mirror: null            # a folder or s3:// address of <name>/<file>, in place of the downloads
  unlabelled: null        # a file of more texts, for whatever learns from a teacher
  # These apply to your own files; see docs/data.md.
  text_columns: null      # null: found by their names or their contents
  join_text: null         # into one text; null: two that you name are a pair, and more are joined
  label_column: null      # or several, each of which marks one label with 1 or 0
  label_separator: auto   # between a row's labels, such as ";"; none: each cell is one label
  labels: null            # * required, optional or ignored; training needs them
  group_column: null      # rows with the same value stay in one split
  column_names: null      # names for a table that has no header
  format: auto            # or csv, tsv, excel, json, parquet, lines or fasttext
  separator: auto         # between the cells of a row, such as ";"
  encoding: auto          # or a name, such as cp1252 or gb18030
  quotes: auto            # in CSV and TSV: standard, or literal if they are only part of the texts
  sheet: null             # of a workbook that has several
  split_seed: 0           # apart from `seed`, so that runs with other seeds share their test rows
  # Shares cut from train. An official dev or test set takes the place of its cut.
  test_share: 0.15
  calibration_share: 0.15
  selection_share: 0.05
  # Caps take a seeded random sample; null keeps all rows.
  max_train_rows: 3000
  max_selection_rows: null
  max_calibration_rows: null
  max_test_rows: null

model:
  # A BERT, RoBERTa, XLM-R, DistilBERT or ModernBERT checkpoint, with safetensors weights: on the
  # Hugging Face hub, in a folder or at s3://.
  # auto: all-MiniLM-L12-v2, or paraphrase-multilingual-MiniLM-L12-v2 unless the texts are English.
  backbone: auto
  max_length: auto        # tokens; auto: room for 99% of the training rows, from 64 to 256
  head_width: 128         # of each attention head; a multiple of 8
  enhancer_layers: 3      # the most that a row can take
  head: null              # * on the last layer: aoa, attention or linear
  exit_heads: null        # * on the other layers: the same, or none
  enhancer: null          # * true or false
  ternary: null           # * true or false
  small: null             # * a smaller encoder in front: a checkpoint, auto or none
  student: null           # * a pruned copy of the encoder in front: auto, none, or a share of its FLOPs
  tiny: null              # * a tiny model in front: ngrams, prado, pqrnn or none
  # The paper's ablations.
  adaptive: true          # false: no row exits, and every row trains and takes the enhancer
  convolution: true       # false: the enhancer has no local features
  aoa: true               # false: plain attention in the heads and the enhancer

train:
  recipe: null            # * dual_loss, two_stage, self_distillation or joint
  epochs: auto            # auto: 2; more for few rows or many classes, and 1 from 200,000 rows
  batch_size: 16          # a GPU is faster with more
  learning_rate: auto     # auto: 0.03 / hidden size, so 7.8e-5 for MiniLM and 3.9e-5 for BERT-base
  head_learning_rate: 0.001
  warmup_share: 0.1
  weight_decay: 0.01
  freeze_word_embeddings: true
  complex_share: 0.1      # of training rows that go to the enhancer; alpha is learned to meet it
  ternary_epochs: 3       # of distillation, after the teacher's fine-tune
  ternary_learning_rate: auto   # auto: 0.12 / hidden size
  distil: null            # * whether PRADO or pQRNN also learns from the backbone
  tiny_epochs: auto       # auto: 16, or what keeps it between 300 and 8,000 steps of 64 rows
  student_epochs: auto    # auto: 2; more for few rows, and 1 for very many
  mixed_precision: true   # bf16 on a GPU or CPU that has it; on other GPUs, fp16
  processes: auto         # they share each batch; auto: one for each GPU
  checkpoint_seconds: 60
  checkpoint_store: null  # an s3:// folder that keeps a copy; on Kubeflow, under cluster.store
  phase_cache: null       # a folder that keeps finished phases, for other runs that have the same

export:
  min_agreement: null     # * 0.985, of int8 with fp32; clearly under it, the worst layers stay in fp32

calibrate:
  # * window, entropy, top_probability, margin, patience, mean, learned, or none for no exits
  rule: null
  front_share: [0.50, 0.60]     # of all rows, answered by the models in front, other than ngrams
  exit_share: [0.20, 0.25]      # of all rows; T1 aims at the middle
  enhance_share: [0.05, 0.10]   # of all rows; T2 aims at the middle
  window: 2                     # heads whose entropies the window rule sums (lambda)
  # `fast` is the cheapest that is certified to stay within this budget against `full`.
  budget: null                  # * 0.01, which is one point
  measure: null                 # * accuracy lost; or disagreement, which needs no labels
  confidence: 0.9
  recall_budget: {}             # further budgets, on the recall of classes: {"fraud": 0.02}
  default_point: null           # * paper, fast or full

publish:
  experiment: sacin       # in MLflow
  promote: true           # a model that passes the gate becomes models:/<name>@champion
  registry_prefix: ""     # <name> is this, then the data set's name
  min_accuracy: floor     # the TF-IDF baseline's; or a share, such as 0.9
  max_loss: 0.0           # of accuracy, against the champion

# For `sacin serve` alone; see docs/serving.md.
serve:
  max_body_bytes: 8388608
  max_texts: 2048         # in one request
  max_queue: 8192         # texts that wait
  timeout_seconds: 30     # for a request to arrive, and for an idle connection
  audit_share: 0.0        # of texts, which also take `full`, to measure the disagreement

# For `python -m pipelines` alone; see docs/kubeflow.md.
cluster:
  seeds: null             # a list to fan out over; null: `seed`
  methods: null           # likewise for `method`
  store: null             # an s3:// folder for checkpoints, and for local files on their way there
  secret: sacin           # holds the MLflow and S3 variables
  # The keys that the secret has. A pod does not start if one is missing.
  secret_keys: [MLFLOW_TRACKING_URI, AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY]
  cpu_image: sacin-cpu:latest
  gpu_image: sacin-cuda:latest
  # For each task.
  cpus: 4
  memory: 8Gi
  hours: 4
  retries: 2
  # For training.
  train_memory: 16Gi
  train_hours: 24
  gpus: 1                 # on one node; 0 trains on CPUs, in cpu_image
  gpu_resource: nvidia.com/gpu
  gpu_node_selector: {}   # node labels and their values
  gpu_toleration: nvidia.com/gpu   # the key of the GPU nodes' taint, or null
  shared_memory: 2Gi
