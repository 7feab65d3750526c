/* Stands in for TVM's headers, so that kernels from the `c` target compile on their own. */
#include <stddef.h>
#include <stdint.h>

#define TVM_DLL __attribute__((visibility("default")))

typedef enum { kDLCPU = 1 } DLDeviceType;
typedef struct { DLDeviceType device_type; int32_t device_id; } DLDevice;
typedef struct { uint8_t code; uint8_t bits; uint16_t lanes; } DLDataType;
typedef struct {
  void *data;
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t *shape;
  int64_t *strides;
  uint64_t byte_offset;
} DLTensor;
typedef union { int64_t v_int64; double v_float64; void *v_handle; const char *v_str; } TVMValue;

void *TVMBackendAllocWorkspace(int device_type, int device_id, uint64_t bytes, int code, int bits);
int TVMBackendFreeWorkspace(int device_type, int device_id, void *workspace);
int TVMBackendGetFuncFromEnv(void *module, const char *name, void **function);
int TVMFuncCall(void *function, TVMValue *values, int *codes, int count, TVMValue *result,
                int *result_code);

__attribute__((weak)) void *__tvm_module_ctx = NULL;
