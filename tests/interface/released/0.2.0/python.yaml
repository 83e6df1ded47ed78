# The Python names and suite keys that release 0.2.0 added.
parameters:
  tqperf.replay.Shaping:
    named: [start_s=0.0, duration_s=None, speedup=1.0, loop=1, bytes_per_token=16, max_request_mib=256.0, max_gap_s=None,
      spread_ties=False, time_unit=None, keep_failed=False, columns=None, step_s=1.0, missing_steps='idle', poisson=False,
      seed=0, request_tokens=1024]
  tqperf.serving.read_sweep:
    positional: [paths, gpus=(), time_unit=None]
  tqperf.flows.breakdown:breakdown:
    positional: [suite='quick', overrides=None, results=None, ray_address=None, base=None, new=None, repo=None]
  tqperf.flows.replay:replay:
    positional: [trace=None, start_s=0.0, duration_s=None, speedup=1.0, loop=1, bytes_per_token=16, max_request_mib=256.0,
      max_gap_s=None, spread_ties=False, time_unit=None, keep_failed=False, step_s=1.0, missing_steps='idle', poisson=False,
      seed=0, request_tokens=1024, suite='quick', variant=None, overrides=None, clients=4, backlog=2000, results=None,
      ray_address=None, columns=None]
  tqperf.flows.serving:serving:
    positional: [paths, slo=None, gpus=None, results=None, time_unit=None]
  tqperf.experiments.versions.ab:
    positional: [base, new, suite, repo=None, results=None, ray_address=None]
attributes:
  suite: [name, scales, payloads, sweep, warmup, iterations, rounds, seed, writers, readers, writer_nodes, reader_nodes,
    deadline_s, startup_deadline_s, probes, ceilings, allow_fallback, check, variants, budget_s, tolerance, reference,
    paired, fork, trim_heap, hotspots, scenario, step]
  suite's step: [workers, prompts, trajectories, prompt_length, response_length, images, polls, poll_s]
  finding: [kind, variant, scale, payload, op, seconds, text, evidence]
  hotspot: [variant, scale, payload, op, stage, process, function, file, line, code, seconds]
  culprit: [process, function, file, line, code, stage, delta_s, a_s, b_s, changed]
  suite's variant: [backend, device, transferqueue, config, env, optional, settings, reference_of]
  outcome: [status, errors, warnings, finished_at, cancelled]
  row of iterations: [variant, scale, payload, op, bytes, samples, fields, length, writers, readers, backend, transport,
    gdr, device, fallback, nodes, tq_version, tq_commit, round, iteration, warmup, client, started_at, total_s,
    window_s, stages_s, busy_s, batches, retries, verified, cpu_s, minor_faults, major_faults, rss_bytes, peak_rss_bytes,
    link_bytes, metadata, adapter_gbit_per_s, calls, moved_bytes, turn, inside_s, behind_s, cpu_by_process_s, rss_by_process_bytes,
    gc_by_process_s, master_counts, latencies_s, calls_per_s]
  row of cells: [variant, scale, payload, op, bytes, samples, fields, length, writers, readers, backend, transport,
    gdr, device, fallback, nodes, tq_version, tq_commit, n, total_s, median_s, gbit_per_s, aggregate_gbit_per_s,
    client_s, stages_s, busy_s, totals_s, variation, batches, retried, cpu_s, page_faults, peak_rss_bytes, link_bytes,
    placement, metadata, adapter_gbit_per_s, calls, moved_bytes, inside_s, cpu_by_process_s, rss_by_process_bytes,
    p99_s, gc_s, gc_by_process_s, behind_s, latency_s, calls_per_s]
  assessment: [run, comparisons, growth, shares, warnings, findings, hotspots]
  share: [variant, scale, payload, op, stage, gbit_per_s, ceiling, ceiling_gbit_per_s, share, note, goes_with]
  comparison: [a, b, ratio, interval, confidence, verdict, stage, stage_deltas_s, rounds, rounds_needed, scale,
    payload, op, paired, stage_verdicts, budget_s, culprits]
  schedule's description: [trace, format, generated, requests, span_s, input_tokens, output_tokens, bytes, largest_request_bytes,
    peak_per_s, steps, step_s, skipped, size_capped, gaps_capped, time_unit, time_unit_from]
  tqperf.traces.Analysis: [readers, preset, trace_files, job_time_s, events, processes, threads, hosts, files, bad_lines,
    time_granularity_s, dropped, layers, views, bottlenecks, warnings, tables, from_checkpoint, assumptions, in_flight,
    calls, callers, open_calls]
  layer: [count, bytes, time_sum_s, time_by_proc_s, time_by_time_range_s, threads, files, mean_transfer_bytes, parent,
    asynchronous, busy_s, overhead_s, overhead_by_proc_s, unoverlapped_s, unoverlapped_by_proc_s, overlap, call_time_s,
    sub_metrics, unsized_calls]
  tqperf.serving.Point: [tool, model, measured_at, isl, osl, dataset, measured_isl, measured_osl, concurrency, request_rate,
    arrivals, status, completed, failed, duration_s, requests_per_s, goodput_per_s, output_tps, total_tps, reported_tps_per_user,
    tp_size, dp_size, ttft_s, ttfo_s, tpot_s, itl_s, e2e_s, point_id, source, line, job, job_folder, result_folder,
    prefill_workers, decode_workers, agg_workers, frontends, gpu_type, gpus, gpus_source, prefill_gpus, decode_gpus,
    output_tps_per_gpu, tps_per_user, tps_per_user_from, configuration, latency, load, topology, streaming, assumed_unit,
    folder]
suites:
  review: [simple]
  rl-step: [simple]
suite keys:
  budget_s: null
  tolerance: 0.05
  reference: null
  paired: true
  fork: true
  trim_heap: false
  hotspots: false
  scenario: [cycle]
  step: {workers: 2, prompts: 32, trajectories: 4, prompt_length: 256, response_length: 1024, images: 0, polls: 4,
    poll_s: 0.1}
variant keys:
  settings: {}
  reference_of: null
