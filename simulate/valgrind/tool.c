/* A Valgrind tool that simulates nothing itself: it streams what the program does to stallprof.
 * SPDX-License-Identifier: GPL-2.0-or-later */
#include "simulate/valgrind/tool.h"

#include <libvex_guest_amd64.h>
#include <pub_tool_aspacemgr.h>
#include <pub_tool_libcproc.h>
#include <pub_tool_mallocfree.h>
#include <pub_tool_options.h>
#include <pub_tool_threadstate.h>
#include <pub_tool_vkiscnums.h>

static const HChar* socket_path = "";
static ThreadId announced_thread;
static Addr announced_thread_pointer;
static StoringCall* storing_calls; /* By thread. */

/* The linker sends the core's call here, so that it reads no symbols and no DWARF. The simulator
 * names everything, and 3.19's reader gives up on the DWARF 5 of clang. */
ULong __wrap_vgPlain_di_notify_mmap(Addr address, Bool allows_own_files, Int descriptor) {
  return 0;
}

static void announce_process(void) {
  const ULong words[] = {VG_(getpid)(), VG_(getppid)()};
  put_message(kStartMessage, words, 2, NULL);
  announced_thread = VG_INVALID_THREADID;
}

/* Only from the thread itself. The first has no stack while the program is being loaded. */
static void announce_thread(ThreadId thread) {
  if (thread == VG_INVALID_THREADID || VG_(thread_get_stack_max)(thread) == 0) return;
  Addr pointer;
  VG_(get_shadow_regs_area)
  (thread, (UChar*)&pointer, 0, offsetof(VexGuestAMD64State, guest_FS_CONST), sizeof pointer);
  if (thread == announced_thread && pointer == announced_thread_pointer) return;
  announced_thread = thread;
  announced_thread_pointer = pointer;
  const Addr high = VG_(thread_get_stack_max)(thread) + 1;
  Addr low = high - VG_(thread_get_stack_size)(thread);
  /* The main thread's stack grows into what is reserved below it. */
  const NSegment* below = VG_(am_find_nsegment)(low - 1);
  if (below != NULL && below->kind == SkResvn) low = below->start;
  const ULong words[] = {thread, VG_(gettid)(), low, high, pointer};
  put_message(kThreadMessage, words, 5, NULL);
}

static void on_running(ThreadId thread, ULong blocks) {
  announce_thread(thread);
  storing_call = storing_calls[thread];
}

static void on_stopping(ThreadId thread, ULong blocks) { storing_calls[thread] = storing_call; }

static void on_thread_end(ThreadId thread) {
  const ULong slot = thread;
  put_message(kThreadEndMessage, &slot, 1, NULL);
  announced_thread = VG_INVALID_THREADID;
}

static void on_map(Addr address, SizeT bytes, Bool reads, Bool writes, Bool runs, ULong handle) {
  announce_thread(VG_(get_running_tid)());
  const NSegment* segment = VG_(am_find_nsegment)(address);
  const HChar* path = segment == NULL ? NULL : VG_(am_get_filename)(segment);
  const Bool is_code = runs && path != NULL;
  const ULong words[] = {address, bytes,
                         path == NULL ? 0 : segment->offset + (address - segment->start), is_code};
  put_message(kMapMessage, words, 4, path == NULL ? "" : path);
  if (is_code) wait_for_simulator();
}

static void on_remap(Addr from, Addr to, SizeT bytes) { on_map(to, bytes, True, True, False, 0); }

static void on_unmap(Addr address, SizeT bytes) {
  const ULong words[] = {address, bytes};
  put_message(kUnmapMessage, words, 2, NULL);
  unhook(address, bytes);
}

static void on_signal(ThreadId thread, Int number, Bool is_on_alternate_stack) {
  announce_thread(thread);
  const Addr low = is_on_alternate_stack ? VG_(thread_get_altstack_min)(thread) : 0;
  const ULong words[] = {VG_(get_IP)(thread), VG_(get_SP)(thread), low,
                         is_on_alternate_stack ? low + VG_(thread_get_altstack_size)(thread) : 0};
  put_message(kSignalMessage, words, 4, NULL);
}

static void on_signal_end(ThreadId thread, Int number) {
  announce_thread(thread);
  put_message(kSignalEndMessage, NULL, 0, NULL);
}

static Bool on_request(ThreadId thread, UWord* arguments, UWord* result) {
  const UWord type = arguments[0] - kFirstRequest;
  if (type < kRegionBeginMessage || type > kPauseMessage) return False;
  HChar name[256] = "";
  for (UWord i = 0; i < arguments[4] && i + 1 < sizeof name; ++i) {
    if (!VG_(am_is_valid_for_client)(arguments[3] + i, 1, VKI_PROT_READ)) break;
    if ((name[i] = ((const HChar*)arguments[3])[i]) == 0) break;
  }
  const ULong words[] = {arguments[1], arguments[2]};
  announce_thread(thread);
  put_message(type, words, 2, name);
  *result = 0;
  return True;
}

static void before_call(ThreadId thread, UInt number, UWord* arguments, UInt count) {
  if (number == __NR_rt_sigaction && arguments[1] != 0 &&
      (arguments[0] == VKI_SIGSEGV || arguments[0] == VKI_SIGBUS)) {
    VG_(clo_px_file_backed) = VexRegUpdAllregsAtMemAccess;
  }
  /* Neither an exec nor a SIGKILL from the program itself comes by `finish`. */
  const Bool is_exec = number == __NR_execve || number == __NR_execveat;
  if (is_exec) {
    put_message(kExecMessage, NULL, 0, NULL);
    wait_for_simulator(); /* Or the next image might get its serial before this one. */
  }
  if (number == __NR_kill || number == __NR_tgkill) send_chunk();
}

static void after_call(ThreadId thread, UInt number, UWord* arguments, UInt count, SysRes result) {}

static void become_child(ThreadId thread) {
  after_fork_in_child(thread);
  announce_process();
}

static Bool take_option(const HChar* option) {
  return VG_STR_CLO(option, "--simulator", socket_path);
}

static void print_nothing(void) {}

static void start(void) {
  /* Every call and return must end a superblock. */
  VG_(clo_vex_control).guest_chase = False;
  storing_calls = VG_(calloc)("stallprof.calls", VG_N_THREADS, sizeof *storing_calls);
  connect_channel(socket_path);
  announce_process();
  VG_(atfork)(before_fork, after_fork_in_parent, become_child);
}

static void finish(Int exit_code) {
  put_message(kEndMessage, NULL, 0, NULL);
  send_chunk();
  close_channel();
}

static void describe_tool(void) {
  VG_(details_name)("stallprof");
  VG_(details_version)(NULL);
  VG_(details_description)("the front end of a cache simulator");
  VG_(details_copyright_author)("Copyright the stallprof authors, under the GNU GPL.");
  VG_(details_bug_reports_to)("the stallprof project");
  VG_(details_avg_translation_sizeB)(400);
  VG_(basic_tool_funcs)(start, instrument, finish);
  VG_(needs_command_line_options)(take_option, print_nothing, print_nothing);
  VG_(needs_client_requests)(on_request);
  VG_(needs_syscall_wrapper)(before_call, after_call);
  VG_(track_start_client_code)(on_running);
  VG_(track_stop_client_code)(on_stopping);
  VG_(track_pre_thread_ll_exit)(on_thread_end);
  VG_(track_new_mem_startup)(on_map);
  VG_(track_new_mem_mmap)(on_map);
  VG_(track_copy_mem_remap)(on_remap);
  VG_(track_die_mem_munmap)(on_unmap);
  VG_(track_pre_deliver_signal)(on_signal);
  VG_(track_post_deliver_signal)(on_signal_end);
  /* It is faster to let registers lag at accesses, until a fault may be handled. */
  VG_(clo_vex_control).iropt_register_updates_default = VexRegUpdAllregsAtMemAccess;
  VG_(clo_px_file_backed) = VexRegUpdSpAtMemAccess;
}

VG_DETERMINE_INTERFACE_VERSION(describe_tool)
