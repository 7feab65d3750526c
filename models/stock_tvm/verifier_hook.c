/* LLVM 21 rejects the debug records that TVM 0.19 attaches to float and vector values.
 * This library is loaded ahead of LLVM and takes the name of its module verifier. It removes the
 * debug information, which no model needs, and hands the module to the real verifier. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* llvm::verifyModule(const Module &, raw_ostream *, bool *) */
#define VERIFIER "_ZN4llvm12verifyModuleERKNS_6ModuleEPNS_11raw_ostreamEPb"

typedef bool Verifier(void *module, void *messages, bool *debug_info_is_broken);
typedef int DebugInfoStripper(void *module);

static void *from_llvm(const char *name) {
  void *llvm = dlopen("libLLVM.so", RTLD_NOW | RTLD_NOLOAD);
  void *symbol = llvm ? dlsym(llvm, name) : NULL;
  if (!symbol) {
    fprintf(stderr, "verifier hook: no loaded libLLVM.so defines %s\n", name);
    abort();
  }
  return symbol;
}

Verifier strip_then_verify __asm__(VERIFIER);

bool strip_then_verify(void *module, void *messages, bool *debug_info_is_broken) {
  ((DebugInfoStripper *)from_llvm("LLVMStripModuleDebugInfo"))(module);
  return ((Verifier *)from_llvm(VERIFIER))(module, messages, debug_info_is_broken);
}
