#ifndef LAMINA_LAMINA_C_H
#define LAMINA_LAMINA_C_H

// lamina for C99, and for any language that can call C. docs/reference/c-api.md has the rules for errors, ownership
// and threads. Texts are UTF-8, and end with a zero. `options` is a map in YAML or JSON, or "" for the defaults.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
// NOLINTBEGIN(readability-identifier-naming)

/// A function that can fail returns one of these, which the caller frees, or else NULL.
typedef struct lamina_error lamina_error;

enum {
  LAMINA_OK = 0,
  /// Something else failed: the disk is full, a download broke, or the loss is no longer finite.
  LAMINA_FAILED = 1,
  /// An argument, a file or a request is wrong.
  LAMINA_BAD_INPUT = 2,
  LAMINA_OUT_OF_MEMORY = 3,
  /// The progress callback has stopped the training, and the run is saved.
  LAMINA_STOPPED = 4
};

/// One of the codes above. NULL gives LAMINA_OK.
int32_t lamina_error_code(const lamina_error* error);
/// The place and the cause, which last as long as the error. NULL gives "".
const char* lamina_error_message(const lamina_error* error);
void lamina_error_free(lamina_error* error);

/// Such as "0.1.0".
const char* lamina_version(void);
/// Chooses the backend for the whole process: "cpu" (the default), "cuda" or "auto".
lamina_error* lamina_set_device(const char* name);
/// Sets how many threads the cpu backend uses. 0 restores the default, which is all cores that the process may use.
lamina_error* lamina_set_thread_count(int32_t count);
typedef void (*lamina_warning_callback)(const char* message, void* user);
/// Sends all warnings to `on_warning`, one at a time and from any thread. NULL sends them to standard error again.
lamina_error* lamina_set_warning_callback(lamina_warning_callback on_warning, void* user);

/// The types of values. A bool is one byte, which is 0 or 1.
enum {
  LAMINA_FLOAT32 = 0,
  LAMINA_FLOAT64 = 1,
  LAMINA_INT32 = 2,
  LAMINA_INT64 = 3,
  LAMINA_BOOL = 4,
  LAMINA_UINT8 = 5,
  LAMINA_INT8 = 6,
  LAMINA_FLOAT16 = 7,
  LAMINA_BFLOAT16 = 8
};

/// A view of an input or an output. Its layout will never change.
typedef struct lamina_tensor {
  const char* name;
  int32_t dtype;
  int32_t rank;
  /// The length of each axis, the batch axis first. -1 is any length.
  const int64_t* shape;
  /// The values in row-major order, and their size in bytes. They are NULL and 0 where a model describes itself.
  const void* data;
  size_t bytes;
} lamina_tensor;

/// A model that never changes. Any number of threads may use it at once.
typedef struct lamina_model lamina_model;

/// Reads a `.keras` file, a checkpoint, a Keras 2 model, or a pretrained model: `hf://OWNER/NAME` or its folder.
lamina_error* lamina_model_load(const char* path, lamina_model** model);
/// Reads the content of a model file, which is not needed afterwards.
lamina_error* lamina_model_load_bytes(const void* data, size_t bytes, lamina_model** model);
/// Writes what the name asks for: `.keras`, `.weights.h5` or `.onnx`. It replaces a file that is there.
lamina_error* lamina_model_save(const lamina_model* model, const char* path);
void lamina_model_free(lamina_model* model);

/// These three give a list and its length. The list lasts as long as the model.
lamina_error* lamina_model_inputs(const lamina_model* model, const lamina_tensor** inputs, size_t* count);
lamina_error* lamina_model_outputs(const lamina_model* model, const lamina_tensor** outputs, size_t* count);
lamina_error* lamina_model_class_names(const lamina_model* model, const char* const** names, size_t* count);

/// The inputs, outputs and carried state of a model's calls. One thread at a time may use it.
typedef struct lamina_predictor lamina_predictor;

/// A model's predictors with the same `options` share its weights and plans, so further ones cost little. The options
/// are `input_shapes`, `stateful`, `capacity` and `last_step_only`. The model may be freed before its predictors.
lamina_error* lamina_predictor_new(const lamina_model* model, const char* options, lamina_predictor** predictor);
void lamina_predictor_free(lamina_predictor* predictor);

/// Copies the values of one input, which stay until they are set again. `shape` has the batch axis.
lamina_error* lamina_predictor_set_input(lamina_predictor* predictor, size_t input, int32_t dtype, const int64_t* shape,
                                         int32_t rank, const void* data, size_t bytes);
/// Sets all inputs from a table in CSV with its header, one picture file or one text, encoded as in training.
lamina_error* lamina_predictor_set_request(lamina_predictor* predictor, const void* data, size_t bytes);
/// Runs the model on the inputs. The outputs last until the predictor's next run.
lamina_error* lamina_predictor_run(lamina_predictor* predictor, const lamina_tensor** outputs, size_t* count);
/// The likeliest class of each row of the last run's output. The list lasts until the next call of this function.
lamina_error* lamina_predictor_labels(lamina_predictor* predictor, size_t output, const char* const** labels,
                                      size_t* count);
/// Starts a new sequence, for a predictor that carries state from run to run.
lamina_error* lamina_predictor_reset(lamina_predictor* predictor);

/// Runs after each step. `epoch` counts from 0 and `step` from 1. The `count` logs are the epoch's so far, and after
/// its last step those of validation too. Any result but 0 stops the run.
typedef int32_t (*lamina_progress_callback)(int32_t epoch, int32_t epochs, int64_t step, int64_t steps,
                                            const char* const* log_names, const double* log_values, size_t count,
                                            void* user);
/// Does what `lamina train` does, and gives the trained model. `output` is the run folder, or "" for the config's own.
/// The options are `overrides`, `resume` and `verbose`. `on_progress` may be NULL.
lamina_error* lamina_train(const char* config_path, const char* output, const char* options,
                           lamina_progress_callback on_progress, void* user, lamina_model** model);

/// Gets each new piece of a text, in whole characters. Any result but 0 ends the text there.
typedef int32_t (*lamina_text_callback)(const char* piece, void* user);
/// Gives a language model's continuation of the prompt, which the caller frees. The options are `max_tokens`,
/// `temperature`, `top_k`, `top_p` and `seed`. `on_text` may be NULL.
lamina_error* lamina_generate(const lamina_model* model, const char* prompt, const char* options,
                              lamina_text_callback on_text, void* user, char** text);
void lamina_text_free(char* text);

// NOLINTEND(readability-identifier-naming)
#ifdef __cplusplus
}
#endif

#endif
