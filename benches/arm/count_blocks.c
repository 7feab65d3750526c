/* A plugin for qemu 7.2. For each block of guest code, it writes how often that ran, its address
   and its bytes. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Debian does not ship qemu's header for plugins. */
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_inline(void *block, int operation, void *counter, uint64_t amount);
void qemu_plugin_register_atexit_cb(uint64_t id, void (*callback)(uint64_t, void *), void *data);
uint64_t qemu_plugin_tb_vaddr(const void *block);
size_t qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
const void *qemu_plugin_insn_data(const void *instruction);
enum { ADD_TO_COUNTER = 0 };

int qemu_plugin_version = 1;

enum { INSTRUCTION_BYTES = 4 };

struct block {
  struct block *next;
  uint64_t runs, address;
  size_t size;
  unsigned char code[];
};

static struct block *blocks;
static FILE *report;

static void translated(uint64_t id, void *source) {
  (void)id;
  size_t count = qemu_plugin_tb_n_insns(source);
  struct block *block = calloc(1, sizeof *block + count * INSTRUCTION_BYTES);
  if (!block) abort();
  for (size_t index = 0; index < count; index++, block->size += INSTRUCTION_BYTES) {
    const void *instruction = qemu_plugin_tb_get_insn(source, index);
    memcpy(block->code + block->size, qemu_plugin_insn_data(instruction), INSTRUCTION_BYTES);
  }
  block->address = qemu_plugin_tb_vaddr(source);
  block->next = blocks;
  blocks = block;
  qemu_plugin_register_vcpu_tb_exec_inline(source, ADD_TO_COUNTER, &block->runs, 1);
}

static void exiting(uint64_t id, void *data) {
  (void)id, (void)data;
  for (struct block *block = blocks; block; block = block->next) {
    fprintf(report, "%" PRIu64 " %" PRIu64 " ", block->runs, block->address);
    for (size_t index = 0; index < block->size; index++) fprintf(report, "%02x", block->code[index]);
    fputc('\n', report);
  }
  fclose(report);
}

/* The one argument is `report=PATH`. */
int qemu_plugin_install(uint64_t id, const void *info, int count, char **arguments) {
  (void)info;
  char *equals = count == 1 ? strchr(arguments[0], '=') : NULL;
  report = equals ? fopen(equals + 1, "w") : NULL;
  if (!report) return -1;
  qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
  qemu_plugin_register_atexit_cb(id, exiting, NULL);
  return 0;
}
