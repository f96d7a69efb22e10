/* Lets opdiff watch a program that links ggml statically. Wrap the function that computes its graphs:
 *
 *     status = OPDIFF_WATCHED(ggml_backend_sched_graph_compute)(scheduler, graph);
 *
 * Outside `opdiff check` and `opdiff record` that is the plain call. There is nothing to link, except -ldl before
 * glibc 2.34. A program that links ggml dynamically needs none of this. */
#ifndef OPDIFF_HOOK_H
#define OPDIFF_HOOK_H

#include <dlfcn.h>
#include <ggml-backend.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NOLINTBEGIN(bugprone-*, modernize-*): this is C. */

#define OPDIFF_WATCHED(function) ((__typeof__(&function))opdiff_watched(#function, (opdiff_function)function))

/* The rest is the interface to opdiff's capture library, and programs do not use it directly. */

/* Holds the library's path in a program that opdiff has started. */
#define OPDIFF_CAPTURE_VARIABLE "OPDIFF_CAPTURE"

/* The functions of the program's ggml that the library calls, each with its number of parameters. */
#define OPDIFF_GGML_FUNCTIONS(X)              \
  X(ggml_backend_buffer_get_alloc_size, 2)    \
  X(ggml_backend_buffer_get_base, 1)          \
  X(ggml_backend_buffer_get_size, 1)          \
  X(ggml_backend_buffer_get_type, 1)          \
  X(ggml_backend_buffer_is_host, 1)           \
  X(ggml_backend_buft_get_device, 1)          \
  X(ggml_backend_dev_backend_reg, 1)          \
  X(ggml_backend_dev_description, 1)          \
  X(ggml_backend_dev_name, 1)                 \
  X(ggml_backend_dev_type, 1)                 \
  X(ggml_backend_get_default_buffer_type, 1)  \
  X(ggml_backend_get_device, 1)               \
  X(ggml_backend_graph_compute, 2)            \
  X(ggml_backend_name, 1)                     \
  X(ggml_backend_reg_get_proc_address, 2)     \
  X(ggml_backend_sched_get_backend, 2)        \
  X(ggml_backend_sched_get_n_backends, 1)     \
  X(ggml_backend_sched_get_tensor_backend, 2) \
  X(ggml_backend_sched_set_eval_callback, 3)  \
  X(ggml_backend_supports_op, 2)              \
  X(ggml_backend_synchronize, 1)              \
  X(ggml_backend_tensor_get, 4)               \
  X(ggml_backend_tensor_set, 4)               \
  X(ggml_blck_size, 1)                        \
  X(ggml_build_forward_expand, 2)             \
  X(ggml_commit, 0)                           \
  X(ggml_free, 1)                             \
  X(ggml_get_mem_size, 1)                     \
  X(ggml_get_name, 1)                         \
  X(ggml_graph_add_node, 2)                   \
  X(ggml_graph_n_nodes, 1)                    \
  X(ggml_graph_nodes, 1)                      \
  X(ggml_init, 1)                             \
  X(ggml_is_empty, 1)                         \
  X(ggml_nbytes, 1)                           \
  X(ggml_new_graph_custom, 3)                 \
  X(ggml_new_tensor_4d, 6)                    \
  X(ggml_op_desc, 1)                          \
  X(ggml_op_name, 1)                          \
  X(ggml_scale, 3)                            \
  X(ggml_set_input, 1)                        \
  X(ggml_status_to_string, 1)                 \
  X(ggml_tensor_overhead, 0)                  \
  X(ggml_type_name, 1)                        \
  X(ggml_type_size, 1)                        \
  X(ggml_version, 0)                          \
  X(ggml_view_1d, 4)

typedef void (*opdiff_function)(void);

/* Gives the function called `name` of the same ggml as `sibling`, or null. */
typedef opdiff_function (*opdiff_finder)(const char* name, opdiff_function sibling);

/* The library's one export, opdiff_stand_in. Gives what to call in place of `real`, ggml's function called `name`. */
typedef opdiff_function (*opdiff_stand_in_function)(const char* name, opdiff_function real, opdiff_finder find);

/* Loads the library if opdiff started this program, and then gives its stand-in. A program must not run unwatched
 * while opdiff believes that it is watching, so a failure to load ends it. */
static inline opdiff_function opdiff_replace(const char* name, opdiff_function real, opdiff_finder find) {
  const char* path = getenv(OPDIFF_CAPTURE_VARIABLE);
  if (!path) return real;
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  void* symbol = library ? dlsym(library, "opdiff_stand_in") : library;
  if (!symbol) {
    fprintf(stderr, "opdiff: %s\n", dlerror());
    _Exit(EXIT_FAILURE);
  }
  opdiff_stand_in_function stand_in;
  memcpy(&stand_in, &symbol, sizeof stand_in);
  return stand_in(name, real, find);
}

static inline opdiff_function opdiff_find_linked(const char* name, opdiff_function sibling) {
  opdiff_function found = (opdiff_function)0;
  (void)sibling;
#define OPDIFF_MATCH(function, parameters) \
  if (strcmp(name, #function) == 0) found = (opdiff_function)function;
  OPDIFF_GGML_FUNCTIONS(OPDIFF_MATCH)
#undef OPDIFF_MATCH
  return found;
}

static inline opdiff_function opdiff_watched(const char* name, opdiff_function real) {
  return opdiff_replace(name, real, opdiff_find_linked);
}

/* NOLINTEND(bugprone-*, modernize-*) */

#endif
