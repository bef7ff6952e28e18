training_include = include_directories('include')
training_private_include = include_directories('src')

training_sources = files(
  'src/advice.cpp',
  'src/batches.cpp',
  'src/callbacks/callback.cpp',
  'src/callbacks/csv_logger.cpp',
  'src/callbacks/early_stopping.cpp',
  'src/callbacks/learning_rate.cpp',
  'src/callbacks/model_checkpoint.cpp',
  'src/callbacks/monitor.cpp',
  'src/callbacks/plan.cpp',
  'src/compile_config.cpp',
  'src/convert.cpp',
  'src/data_check.cpp',
  'src/fit_data.cpp',
  'src/folds.cpp',
  'src/job.cpp',
  'src/layer_weights.cpp',
  'src/legacy_order.cpp',
  'src/loops.cpp',
  'src/loss_functions.cpp',
  'src/losses.cpp',
  'src/metrics.cpp',
  'src/model.cpp',
  'src/model_loops.cpp',
  'src/objective.cpp',
  'src/old_hard_sigmoid.cpp',
  'src/optimizers/algorithms.cpp',
  'src/optimizers/built_in.cpp',
  'src/optimizers/name_patterns.cpp',
  'src/optimizers/optimizer.cpp',
  'src/optimizers/schedules.cpp',
  'src/optimizers/step.cpp',
  'src/per_class_metrics.cpp',
  'src/predictor.cpp',
  'src/profile_report.cpp',
  'src/progress_display.cpp',
  'src/run_folder.cpp',
  'src/saving.cpp',
  'src/score_arguments.cpp',
  'src/summary.cpp',
  'src/sweep.cpp',
  'src/sweep_grid.cpp',
  'src/sweep_report.cpp',
  'src/targets.cpp',
  'src/text_table.cpp',
  'src/threshold_metrics.cpp',
  'src/tracked_state.cpp',
  'src/trainer.cpp',
  'src/weighting.cpp',
)

training_library = static_library(
  'lamina_training',
  training_sources,
  include_directories: [training_include, training_private_include],
  dependencies: [layers_dep, io_dep, dependency('fmt', include_type: 'system')],
)
# All of lamina.
lamina_dep = declare_dependency(
  link_with: training_library,
  include_directories: training_include,
  dependencies: [layers_dep, io_dep],
)
# A plugin has only the headers. It takes lamina's code, and so its registries, from the program that loads it.
lamina_plugin_dep = lamina_dep.partial_dependency(includes: true)
