project:
  type: website
  output-dir: _docs

format:
  html:
    theme: cosmo
    css: styles.css
    toc: true
    grid: {sidebar-width: 260px, body-width: 1060px, margin-width: 190px}
    filters: [nbdev-filter.lua]
    # Needs no script from elsewhere.
    html-math-method: mathml
    mermaid:
      theme: neutral

website:
  title: procplan
  search: true
  page-navigation: true
  navbar:
    background: dark
  sidebar:
    style: floating
    collapse-level: 2
    contents:
      - section: Start here
        contents:
          - text: Overview
            href: index.ipynb
          - 95_try_it.ipynb
      - section: Tutorials
        contents: [90_first_plan.ipynb, 91_skip_plan_gpu.ipynb, 92_language_first_gpu.ipynb, 93_own_data.ipynb, 94_own_method.ipynb]
      - section: Methods
        contents:
          - section: The task graph
            contents: [45_task_graph.ipynb, 40_chains.ipynb, 41_lattice.ipynb, 42_search.ipynb, 43_posterior.ipynb, 44_probe.ipynb]
          - section: Skip-Plan
            contents: [52_skip_network.ipynb, 50_decoders.ipynb, 51_accumulator.ipynb, 53_skip_plan.ipynb]
          - section: Language-First
            contents:
              [69_language_first.ipynb, 64_lm_planner.ipynb, 60_prompts.ipynb, 61_scorers.ipynb, 62_decoding.ipynb,
               63_lm_objective.ipynb, 65_retrieval_network.ipynb, 66_retrieval.ipynb, 68_captioning.ipynb]
          - 67_zero_shot.ipynb
          - 47_pipeline.ipynb
          - 46_baselines.ipynb
      - section: Studies
        contents:
          [86_results_table.ipynb, 80_corpus_study.ipynb, 81_protocol_study.ipynb, 82_graph_study.ipynb,
           83_skip_plan_study.ipynb, 84_language_study.ipynb, 85_failure_study.ipynb, 87_speed.ipynb, 88_scale.ipynb,
           89_coverage.ipynb, 76_published.ipynb]
      - section: Reference
        contents:
          - section: Front ends
            contents: [78_cli.ipynb, 77_commands.ipynb, 76_explorer.ipynb, 74_plots.ipynb, 79_package.ipynb, 79_main.ipynb]
          - section: Core
            contents: [10_data.ipynb, 11_plans.ipynb, 12_vocabulary.ipynb, 13_planning.ipynb, 14_metrics.ipynb, 15_calibration.ipynb]
          - section: Inputs
            contents:
              [28_corpora.ipynb, 21_readers.ipynb, 20_tables.ipynb, 20_records.ipynb, 22_datasets.ipynb, 22_downloads.ipynb,
               23_starter.ipynb, 24_features.ipynb, 25_simulated.ipynb, 26_frames.ipynb, 27_videos.ipynb, 28_observing.ipynb]
          - section: Training
            contents: [30_training.ipynb, 29_resuming.ipynb, 33_tensors.ipynb, 31_bundles.ipynb, 32_miniatures.ipynb]
          - section: Experiments
            contents: [70_evaluation.ipynb, 71_exchange.ipynb, 72_results.ipynb, 73_benchmark.ipynb, 75_studies.ipynb]
          - section: Foundations
            contents:
              [00_errors.ipynb, 01_checkpoints.ipynb, 02_registry.ipynb, 03_settings.ipynb, 04_embeddings.ipynb, 05_matching.ipynb]
          - 99_credits.ipynb
