project:
  type: website
  output-dir: _docs
  render: ["*.ipynb", "!main.ipynb"]

format:
  html:
    theme: [cosmo, theme.scss]
    css: styles.css
    toc: true
    code-overflow: wrap
    grid: {sidebar-width: 250px, body-width: 1060px, margin-width: 160px, gutter-width: 1em}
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
    collapse-level: 1
    # The book, in the order in which "Next" walks it.
    contents:
      - section: Start
        contents:
          - text: What it is
            href: index.ipynb
          - tutorials/install.ipynb
          - tutorials/first_plan.ipynb
          - tutorials/try_it.ipynb
          - tutorials/own_data.ipynb
      - section: The task, the data and the metrics
        contents:
          - 1_core/index.ipynb
          - 2_inputs/datasets.ipynb
          - 2_inputs/real_sets.ipynb
          - 1_core/metrics.ipynb
      - section: Skip-Plan
        contents:
          - 4_methods/skip_plan/index.ipynb
          - 4_methods/skip_plan/skip_network.ipynb
          - 4_methods/skip_plan/sub_chain_decoders.ipynb
          - 4_methods/skip_plan/accumulator.ipynb
          - 4_methods/skip_plan/skip_objective.ipynb
          - 4_methods/skip_plan/plan_decoding.ipynb
          - 4_methods/skip_plan/replanning.ipynb
          - 4_methods/skip_plan/authors_network.ipynb
          - 4_methods/skip_plan/skip_plan.ipynb
      - section: Language-First
        contents:
          - 4_methods/language_first/index.ipynb
          - 4_methods/language_first/retrieval_network.ipynb
          - 4_methods/language_first/retrieval.ipynb
          - 4_methods/language_first/captioning.ipynb
          - 4_methods/language_first/prompts.ipynb
          - 4_methods/language_first/examples.ipynb
          - 4_methods/language_first/lm_objective.ipynb
          - 4_methods/language_first/scorers.ipynb
          - 4_methods/language_first/beam_search.ipynb
          - 4_methods/language_first/free_decoding.ipynb
          - 4_methods/language_first/batches.ipynb
          - 4_methods/language_first/readings.ipynb
          - 4_methods/language_first/lm_planner.ipynb
          - 4_methods/language_first/language_first.ipynb
      - section: Beyond the papers
        contents:
          - section: The task graph
            contents:
              - 4_methods/task_graph/index.ipynb
              - 4_methods/task_graph/chains.ipynb
              - 4_methods/task_graph/seen_windows.ipynb
              - 4_methods/task_graph/conditioning.ipynb
              - 4_methods/task_graph/resemblance.ipynb
              - 4_methods/task_graph/analogy.ipynb
              - 4_methods/task_graph/next_step.ipynb
              - 4_methods/task_graph/forecast.ipynb
              - 4_methods/task_graph/anticipation.ipynb
              - 4_methods/task_graph/counting.ipynb
              - 4_methods/task_graph/task_graph.ipynb
          - section: The two peers
            contents:
              - 4_methods/diffusion/diffusion.ipynb
              - 4_methods/diffusion/unet.ipynb
              - 4_methods/diffusion/denoising.ipynb
              - 4_methods/viterbi/viterbi.ipynb
              - 4_methods/viterbi/viterbi_layer.ipynb
              - 4_methods/viterbi/viterbi_network.ipynb
              - 4_methods/ensemble.ipynb
          - section: Prerequisites
            contents:
              - 4_methods/prerequisites/index.ipynb
              - 4_methods/prerequisites/step_graph.ipynb
              - 4_methods/prerequisites/graph_files.ipynb
              - 4_methods/prerequisites/demonstrations.ipynb
              - 4_methods/prerequisites/likelihood.ipynb
              - 4_methods/prerequisites/structure.ipynb
              - 4_methods/prerequisites/undoing.ipynb
              - 4_methods/prerequisites/patterns.ipynb
              - 4_methods/prerequisites/learning.ipynb
              - 4_methods/prerequisites/progress.ipynb
              - 4_methods/prerequisites/routes.ipynb
              - 4_methods/prerequisites/keeping.ipynb
              - 4_methods/prerequisites/binding.ipynb
              - 4_methods/prerequisites/prerequisites.ipynb
              - 4_methods/constrained.ipynb
          - section: Mistakes
            contents:
              - 4_methods/prerequisites/catching.ipynb
              - 4_methods/prerequisites/doubts.ipynb
              - 4_methods/prerequisites/precedents.ipynb
              - 4_methods/prerequisites/weighing.ipynb
              - 4_methods/prerequisites/budget.ipynb
              - 4_methods/prerequisites/reasons.ipynb
              - 4_methods/prerequisites/mistakes.ipynb
          - section: Following a video
            contents:
              - 4_methods/following/index.ipynb
              - tutorials/watch_a_run.ipynb
              - 4_methods/frame_reader.ipynb
              - 4_methods/reader_learning.ipynb
              - 4_methods/following/scene.ipynb
              - 4_methods/following/belief.ipynb
              - 4_methods/following/watching.ipynb
              - 4_methods/following/reports.ipynb
              - 4_methods/following/milestones.ipynb
              - 4_methods/following/alerts.ipynb
              - 4_methods/following/follower.ipynb
              - 4_methods/following/courses.ipynb
              - 4_methods/following/segmenting.ipynb
              - 4_methods/following/written_lists.ipynb
          - section: Steps in free text
            contents:
              - 4_methods/free_text/index.ipynb
              - 4_methods/free_text/repetition.ipynb
              - 4_methods/free_text/opposites.ipynb
              - 4_methods/free_text/task_text.ipynb
              - 4_methods/free_text/grouping.ipynb
              - 4_methods/free_text/placing.ipynb
              - 4_methods/free_text/step_groups.ipynb
              - 4_methods/free_text/describing.ipynb
              - 4_methods/free_text/wording.ipynb
              - 4_methods/free_text/wrapper.ipynb
      - section: How-to
        contents:
          - tutorials/own_labels.ipynb
          - tutorials/skip_plan_gpu.ipynb
          - tutorials/language_first_gpu.ipynb
          - tutorials/check_work.ipynb
          - tutorials/follow_a_video.ipynb
          - tutorials/explore.ipynb
          - tutorials/serve.ipynb
          - tutorials/own_method.ipynb
          - tutorials/own_network.ipynb
          - tutorials/other_jobs.ipynb
          - tutorials/other_predictions.ipynb
      - section: Results
        contents:
          - 6_experiments/study_results.ipynb
          - 6_experiments/coverage.ipynb
          - 5_scoring/published.ipynb
          - 6_experiments/study_corpora.ipynb
          - 6_experiments/study_protocols.ipynb
          - 6_experiments/study_skip_plan.ipynb
          - 6_experiments/study_language_first.ipynb
          - 6_experiments/study_from_pixels.ipynb
          - 6_experiments/study_seeing.ipynb
          - 6_experiments/study_failures.ipynb
          - 6_experiments/study_task_graph.ipynb
          - 6_experiments/study_prerequisites.ipynb
          - 6_experiments/study_alarms.ipynb
          - 6_experiments/study_following.ipynb
          - 6_experiments/study_watching.ipynb
          - 6_experiments/study_free_text.ipynb
          - 6_experiments/study_wordings.ipynb
          - 6_experiments/study_speed.ipynb
          - 6_experiments/study_encoding.ipynb
          - 6_experiments/study_peer_speed.ipynb
          - 6_experiments/study_scale.ipynb
      - section: Reference
        contents:
          - reference/index.ipynb
          - reference/commands.ipynb
          - reference/data.ipynb
          - reference/planning.ipynb
          - reference/methods.ipynb
          - reference/prerequisites.ipynb
          - reference/following.ipynb
          - reference/scoring.ipynb
          - reference/figures.ipynb
          - reference/extending.ipynb
          - reference/limits.ipynb
          - 2_inputs/labels/readers.ipynb
          - credits.ipynb
      - section: Internals
        contents:
          - architecture.ipynb
          - section: Foundations
            contents:
              - 0_foundations/errors.ipynb
              - 0_foundations/plain_data.ipynb
              - 0_foundations/settings.ipynb
              - 0_foundations/registry.ipynb
              - 0_foundations/saved_format.ipynb
              - 0_foundations/migrations.ipynb
              - 0_foundations/model_cards.ipynb
              - 0_foundations/writing.ipynb
              - 0_foundations/markup.ipynb
              - 0_foundations/outputs.ipynb
              - 0_foundations/contents.ipynb
              - 0_foundations/paraphrases.ipynb
              - 0_foundations/lexicon.ipynb
              - 0_foundations/places.ipynb
              - 0_foundations/progress.ipynb
              - 0_foundations/devices.ipynb
              - 0_foundations/matching.ipynb
              - 0_foundations/embeddings.ipynb
              - 0_foundations/numpy_encoder.ipynb
          - section: Core
            contents:
              - 1_core/data.ipynb
              - 1_core/endpoints.ipynb
              - 1_core/rules.ipynb
              - 1_core/queries.ipynb
              - 1_core/plans.ipynb
              - 1_core/vocabulary.ipynb
              - 1_core/models.ipynb
              - 1_core/perceivers.ipynb
              - 1_core/contracts.ipynb
              - 1_core/runs.ipynb
              - 1_core/recordings.ipynb
              - 1_core/overlap.ipynb
              - 1_core/calibration.ipynb
              - 1_core/job_scores.ipynb
              - 1_core/word_metrics.ipynb
              - 1_core/segment_metrics.ipynb
          - section: Inputs
            contents:
              - 2_inputs/corpora.ipynb
              - 2_inputs/folds.ipynb
              - 2_inputs/splits.ipynb
              - 2_inputs/downloads.ipynb
              - 2_inputs/starter.ipynb
              - 2_inputs/observing.ipynb
              - 2_inputs/streams.ipynb
              - 2_inputs/live.ipynb
              - 2_inputs/arriving_queries.ipynb
              - section: Labels
                contents:
                  - 2_inputs/labels/columns.ipynb
                  - 2_inputs/labels/layouts.ipynb
                  - 2_inputs/labels/clues.ipynb
                  - 2_inputs/labels/ordering.ipynb
                  - 2_inputs/labels/times.ipynb
                  - 2_inputs/labels/headerless.ipynb
                  - 2_inputs/labels/framewise.ipynb
                  - 2_inputs/labels/elan.ipynb
                  - 2_inputs/labels/via.ipynb
                  - 2_inputs/labels/label_studio.ipynb
                  - 2_inputs/labels/boris.ipynb
                  - 2_inputs/labels/assembly101.ipynb
                  - 2_inputs/labels/subtitles.ipynb
                  - 2_inputs/labels/chapters.ipynb
                  - 2_inputs/labels/tiers.ipynb
                  - 2_inputs/labels/forms.ipynb
                  - 2_inputs/labels/drafts.ipynb
                  - 2_inputs/labels/step_tables.ipynb
                  - 2_inputs/labels/tables.ipynb
                  - 2_inputs/labels/records.ipynb
              - section: Features
                contents:
                  - 2_inputs/features/folders.ipynb
                  - 2_inputs/features/files.ipynb
                  - 2_inputs/features/pickles.ipynb
                  - 2_inputs/features/locating.ipynb
                  - 2_inputs/features/timing.ipynb
                  - 2_inputs/features/timelines.ipynb
                  - 2_inputs/features/caching.ipynb
                  - 2_inputs/features/simulated.ipynb
                  - 2_inputs/features/simulated_videos.ipynb
                  - 2_inputs/features/blurring.ipynb
              - section: Pictures
                contents:
                  - 2_inputs/pictures/photos.ipynb
                  - 2_inputs/pictures/frames.ipynb
                  - 2_inputs/pictures/video_files.ipynb
                  - 2_inputs/pictures/encoders.ipynb
                  - 2_inputs/pictures/encoding.ipynb
                  - 2_inputs/pictures/pixels.ipynb
                  - 2_inputs/pictures/videos.ipynb
                  - 2_inputs/pictures/extraction.ipynb
                  - 2_inputs/pictures/picture_folders.ipynb
                  - 2_inputs/pictures/drawn_videos.ipynb
          - section: Planning
            contents:
              - 2_planning/decode.ipynb
              - 2_planning/step_models.ipynb
              - 2_planning/automata.ipynb
              - 2_planning/lattice.ipynb
              - 2_planning/mixtures.ipynb
              - 2_planning/planners.ipynb
              - 2_planning/understanding.ipynb
              - 2_planning/recognition.ipynb
              - 2_planning/wrappers.ipynb
          - section: Learning
            contents:
              - 3_learning/network_planners.ipynb
              - 3_learning/step_classifiers.ipynb
              - 3_learning/training.ipynb
              - 3_learning/tracking.ipynb
              - 3_learning/precision.ipynb
              - 3_learning/resuming.ipynb
              - 3_learning/tensors.ipynb
              - 3_learning/noise.ipynb
              - 3_learning/conditions.ipynb
              - 3_learning/probing.ipynb
              - 3_learning/query_batches.ipynb
              - 3_learning/transitions.ipynb
              - 3_learning/bundles.ipynb
              - 3_learning/miniatures.ipynb
          - section: Shared by the methods
            contents:
              - 4_methods/pipeline.ipynb
              - 4_methods/probe.ipynb
              - 4_methods/discriminant.ipynb
              - 4_methods/zero_shot.ipynb
              - 4_methods/baselines.ipynb
              - section: Plain references
                contents:
                  - 4_methods/references/for_videos.ipynb
                  - 4_methods/references/for_plans.ipynb
                  - 4_methods/references/for_mistakes.ipynb
          - section: Scoring
            contents:
              - 5_scoring/evaluation.ipynb
              - 5_scoring/windows.ipynb
              - section: Jobs
                contents:
                  - 5_scoring/jobs/index.ipynb
                  - 5_scoring/jobs/job.ipynb
                  - 5_scoring/jobs/plans.ipynb
                  - 5_scoring/jobs/next_steps.ipynb
                  - 5_scoring/jobs/segments.ipynb
                  - 5_scoring/jobs/mistakes.ipynb
                  - 5_scoring/jobs/edges.ipynb
              - 5_scoring/exchange.ipynb
              - 5_scoring/contract.ipynb
              - 5_scoring/benchmark.ipynb
              - 5_scoring/cases.ipynb
              - 5_scoring/sweeps.ipynb
              - 5_scoring/provenance.ipynb
              - 5_scoring/results.ipynb
              - 5_scoring/reports.ipynb
              - 5_scoring/result_files.ipynb
              - 5_scoring/breakdown.ipynb
          - section: Experiments
            contents:
              - 6_experiments/random_tasks.ipynb
              - 6_experiments/rewordings.ipynb
              - 6_experiments/racing.ipynb
              - 6_experiments/studies.ipynb
              - 6_experiments/claims.ipynb
              - 6_experiments/stand_ins.ipynb
          - section: Front ends
            contents:
              - 7_front_ends/cli.ipynb
              - 7_front_ends/commands.ipynb
              - 7_front_ends/plan_command.ipynb
              - 7_front_ends/scoring_commands.ipynb
              - 7_front_ends/steps_command.ipynb
              - 7_front_ends/graph_commands.ipynb
              - 7_front_ends/video_commands.ipynb
              - 7_front_ends/options.ipynb
              - 7_front_ends/output_files.ipynb
              - 7_front_ends/demo.ipynb
              - 7_front_ends/service.ipynb
              - 7_front_ends/server.ipynb
              - 7_front_ends/server_page.ipynb
              - 7_front_ends/follow_page.ipynb
              - 7_front_ends/inside.ipynb
              - 7_front_ends/sub_chain_plots.ipynb
              - 7_front_ends/explorer.ipynb
              - 7_front_ends/uploads.ipynb
              - 7_front_ends/plots.ipynb
              - 7_front_ends/prediction_plots.ipynb
              - 7_front_ends/graph_plots.ipynb
              - 7_front_ends/timeline_plots.ipynb
              - 7_front_ends/scrubber.ipynb
              - 7_front_ends/lettering.ipynb
          - package.ipynb
