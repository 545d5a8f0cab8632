// Runs a grid on one CPU thread. Kernels with barriers or shuffles get a fiber for each CUDA thread.
// No system header is included, here or in device.h: they would take most of the compile time.

typedef long ptrdiff_t;
struct dim3 { unsigned x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;
static const int warpSize = 32;

extern "C" void emu_switch(void** save, void* resume);
asm(R"(
.pushsection .text
emu_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
.popsection
)");

namespace emu {

typedef unsigned long long u64;
const u64 POISON = 0x7ff5a5a57ff5a5a5;  // NaN as float or double, huge as an integer

// Mirrored in kernels.py.
struct Launch {
  dim3 grid, block;
  void** args;
  char* stacks;
  long stack_bytes, static_bytes, dynamic_bytes, fibers;
  char fault[256];
};

enum State { READY, AT_BARRIER, AT_WARP, DONE };
struct Thread { void* stack; State state; dim3 index; int line, source; unsigned mask; u64 sent, received; };

static Launch* launch;
static Thread threads[1024], *self;
static void* scheduler;
static int thread_count;
alignas(16) static u64 shared_memory[48 * 1024 / 8 + 1];

static void call_kernel(void** args);

static void report(const char* what, long a, long b, int line) {
  char text[128];
  __builtin_snprintf(text, sizeof text, what, a, b);
  __builtin_snprintf(launch->fault, sizeof launch->fault, "%d:%s, in thread (%u, %u, %u) of block (%u, %u, %u)",
                     line, text, threadIdx.x, threadIdx.y, threadIdx.z, blockIdx.x, blockIdx.y, blockIdx.z);
}

static void yield(State state) { self->state = state; emu_switch(&self->stack, scheduler); }

[[noreturn, gnu::cold, gnu::noinline]] static void fault(const char* what, long a, long b, int line) {
  report(what, a, b, line);
  yield(DONE);
  __builtin_unreachable();
}

static void start(Thread& t, void (*body)()) {
  void** top = (void**)(launch->stacks + (&t - threads + 1) * launch->stack_bytes);
  top[-2] = (void*)body;
  t.stack = top - 8;  // six registers, the address to jump to, and a slot that keeps the stack aligned
  t.state = READY;
}

static void resume(Thread& t) { self = &t; threadIdx = t.index; emu_switch(&scheduler, t.stack); }

// Odd blocks run their threads backwards, so that a missing barrier shows whichever way the data flows.
static int in_order(int i, int n) { return (blockIdx.x + blockIdx.y + blockIdx.z) & 1 ? n - 1 - i : i; }

static void one_thread() { call_kernel(launch->args); yield(DONE); }

static void all_threads() {
  for (int i = 0; i < thread_count; i++) {
    self = &threads[in_order(i, thread_count)];
    threadIdx = self->index;
    call_kernel(launch->args);
  }
  yield(DONE);
}

// Runs a warp until each of its lanes has ended or is at a block barrier.
static void run_warp(Thread* lanes, int n) {
  for (;;) {
    unsigned live = 0, waiting = 0, released = 0;
    for (int i = 0; i < n; i++) {
      int lane = in_order(i, n);
      if (lanes[lane].state == READY) resume(lanes[lane]);
      if (*launch->fault) return;
      live |= unsigned(lanes[lane].state != DONE) << lane;
      waiting |= unsigned(lanes[lane].state == AT_WARP) << lane;
    }
    if (!waiting) return;
    for (int lane = 0; lane < n; lane++) {
      Thread& t = lanes[lane];
      if (t.state != AT_WARP || t.mask & live & ~waiting) continue;
      t.received = (t.mask & waiting) >> t.source & 1 ? lanes[t.source].sent : POISON;
      t.state = READY;
      released++;
    }
    if (!released)
      return report("lanes %#lx wait for lanes that never come", waiting, 0, lanes[__builtin_ctz(waiting)].line);
  }
}

static void run_block() {
  for (long i = 0; i * 8 < launch->static_bytes + launch->dynamic_bytes; i++) shared_memory[i] = POISON;
  if (!launch->fibers) return start(threads[0], all_threads), resume(threads[0]);
  for (int i = 0; i < thread_count; i++) start(threads[i], one_thread);
  for (int warps = (thread_count + 31) / 32, line = -1; line;) {
    for (int i = 0; i < warps; i++) {
      int first = 32 * in_order(i, warps);
      run_warp(threads + first, thread_count - first < 32 ? thread_count - first : 32);
      if (*launch->fault) return;
    }
    line = 0;
    for (Thread* t = threads; t < threads + thread_count; t++) {
      if (t->state == DONE) continue;
      if (line && t->line != line) return report("threads wait at different barriers", 0, 0, line);
      line = t->line;
      t->state = READY;
    }
  }
}

static int lane() { return (self - threads) & 31; }

static u64 exchange(unsigned mask, u64 value, int source, int line) {
  if (!(mask >> lane() & 1)) fault("lane %ld is not in the mask %#lx", lane(), mask, line);
  self->mask = mask, self->sent = value, self->source = source, self->line = line;
  yield(AT_WARP);
  return self->received;
}

}  // namespace emu

extern "C" [[gnu::visibility("default")]] void emu_run(emu::Launch* launch) {
  emu::launch = launch;
  gridDim = launch->grid, blockDim = launch->block;
  emu::thread_count = blockDim.x * blockDim.y * blockDim.z;
  for (unsigned i = 0; i < unsigned(emu::thread_count); i++)
    emu::threads[i].index = {i % blockDim.x, i / blockDim.x % blockDim.y, i / blockDim.x / blockDim.y};
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; blockIdx.z++)
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
      for (blockIdx.x = 0; blockIdx.x < gridDim.x && !*launch->fault; blockIdx.x++) emu::run_block();
}
