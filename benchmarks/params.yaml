# The paper's study, in two sizes. A run is a task, a variant and a seed. Its settings are those of
# the size, then of the task, then of the variant, as `sacin run --set` takes them.

variants:
  sacin: []
  fine_tune: [model.head=linear, model.exit_heads=none, model.enhancer=false, model.tiny=none]
  no_adaptive: [model.adaptive=false]
  no_convolution: [model.convolution=false]
  no_aoa: [model.aoa=false]
  fastbert: [method=fastbert, model.enhancer=true, calibrate.rule=window]
  ternarybert: [method=ternarybert, model.exit_heads=aoa, model.enhancer=true, calibrate.rule=window]

# Every task, variant and seed: 126 runs of BERT-base, on the paper's numbers of rows.
full:
  set: [model.max_length=128, train.epochs=3, train.batch_size=32, train.freeze_word_embeddings=false]
  tasks:
    sst2: [&english model.backbone=google-bert/bert-base-uncased]
    yelp_full: [*english, data.max_train_rows=130000, data.max_test_rows=10000, &cut data.max_calibration_rows=10000, &few data.max_selection_rows=2000]
    ag_news: [*english, data.max_train_rows=20000, *cut, *few]
    weibo: [&chinese model.backbone=google-bert/bert-base-chinese, data.max_train_rows=10000, data.max_test_rows=2000, *cut, *few]
    book_review: [*chinese, data.max_train_rows=10000, data.max_test_rows=1600]
    lcqmc: [*chinese, *few]
  matrix:
    task: [sst2, yelp_full, ag_news, weibo, book_review, lcqmc]
    variant: [sacin, fine_tune, no_adaptive, no_convolution, no_aoa, fastbert, ternarybert]
    seed: [0, 1, 2]

# A task's name is that of its data set, up to any hyphen. The encoders are MiniLM-L12 unless named.
two_cores:
  set: [train.epochs=1, train.ternary_epochs=1, train.checkpoint_seconds=300]
  tasks:
    sst2_sentences: []
    sst2_sentences-base: [*english, train.epochs=2]
    sst2: [data.max_train_rows=12000]
    weibo: [model.max_length=128, data.max_train_rows=2000, data.max_selection_rows=300, data.max_calibration_rows=1000, data.max_test_rows=2000]
    book_review: [model.max_length=128, data.max_train_rows=4000, data.selection_share=0.2, data.max_selection_rows=300, data.max_calibration_rows=1500, data.max_test_rows=4000]
    book_review-base: [*chinese, model.max_length=128, data.max_train_rows=10000, data.selection_share=0.2, data.max_selection_rows=300, data.max_calibration_rows=1500]
  runs:
    - sst2_sentences-base.sacin.0
    - book_review-base.sacin.0
    - book_review.sacin.0
    - book_review.no_adaptive.0
    - book_review.no_convolution.0
    - book_review.no_aoa.0
    - sst2_sentences.sacin.0
    - sst2_sentences.sacin.1
    - sst2_sentences.sacin.2
    - sst2_sentences.fine_tune.0
    - sst2_sentences.no_adaptive.0
    - sst2_sentences.no_convolution.0
    - sst2_sentences.no_aoa.0
    - sst2_sentences.fastbert.0
    - sst2_sentences.ternarybert.0
    - sst2.sacin.0
    - weibo.sacin.0
