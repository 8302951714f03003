# A DVC project of its own, so that these stages stay out of the main pipeline's status and runs.
# $ARGS is the shell's, and takes what differs between machines, such as --set data.mirror=...
stages:
  full:
    matrix:
      task: ${full.matrix.task}
      variant: ${full.matrix.variant}
      seed: ${full.matrix.seed}
    wdir: ..
    cmd: python benchmarks/paper.py full ${item.task}.${item.variant}.${item.seed} $ARGS
    params:
      - benchmarks/params.yaml: [full.set, "full.tasks.${item.task}", "variants.${item.variant}"]
    outs:
      - benchmarks/results/full/${item.task}.${item.variant}.${item.seed}.json:
          cache: false

  two_cores:
    foreach: ${two_cores.runs}
    do:
      wdir: ..
      cmd: python benchmarks/paper.py two_cores ${item} $ARGS
      params:
        - benchmarks/params.yaml: [two_cores.set, two_cores.tasks, variants]
      outs:
        - benchmarks/results/two_cores/${item}.json:
            cache: false
