# The commands, flags and choices that release 0.2.0 added.
run:
  --fail-on-regression: {default: 'False'}
  --format:
    choices: [text, json, markdown]
report:
  --format:
    choices: [text, json, markdown]
runs:
  --format:
    choices: [text, json, markdown]
doctor:
  --format:
    choices: [text, json, markdown]
compare:
  --format:
    choices: [text, json, markdown]
check:
  --time: {}
  --max-age: {}
  --reread: {default: 'False'}
  --format:
    choices: [text, json, markdown]
accept:
  --time: {}
bisect:
  --format:
    choices: [text, json, markdown]
replay:
  --format:
    choices: [text, json, markdown]
  --columns: {}
analyze:
  --format:
    choices: [text, json, markdown]
serving:
  --slo: {default: ()}
  --gpus: {default: ()}
  --time-unit:
    choices: [ns, us, ms, s]
  --format:
    choices: [text, json, markdown, csv, legacy]
ab:
  --repo: {}
  --budget: {}
  --tolerance: {}
  --fail-on-regression: {default: 'False'}
  --verbose: {default: 'False'}
  --results: {}
  --ray-address: {}
  --format:
    choices: [text, json, markdown]
    default: text
tune:
  --try: {default: ()}
  --budget: {}
  --verbose: {default: 'False'}
  --results: {}
  --ray-address: {}
  --format:
    choices: [text, json, markdown]
    default: text
