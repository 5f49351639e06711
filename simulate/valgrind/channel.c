/* The ring and the socket that lead to the simulator.
 * SPDX-License-Identifier: GPL-2.0-or-later */
#include <pub_tool_aspacemgr.h>
#include <pub_tool_libcfile.h>
#include <pub_tool_mallocfree.h>
#include <pub_tool_oset.h>
#include <pub_tool_vkiscnums.h>

#include "simulate/valgrind/tool.h"

/* Of Valgrind's core, which has no header for tools with these. */
Int VG_(safe_fd)(Int descriptor);
SysRes VG_(am_mmap_anon_float_valgrind)(SizeT bytes);
SysRes VG_(am_shared_mmap_file_float_valgrind)(SizeT bytes, UInt protection, Int descriptor,
                                               Off64T offset);

enum { kNoSignal = 0x4000, kPacketSocket = 5, kMemfdCloseOnExec = 1 };

ULong* cursor;
ULong* limit;

static Int channel = -1;
static Int childs_channel = -1;
static ULong* ring;
static ULong* chunk;
static UInt chunks_out;
static OSet* hooks;

static Long call_kernel(Long number, Long a, Long b, Long c, Long d) {
  Long result;
  do {
    register Long fourth __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(a), "S"(b), "d"(c), "r"(fourth)
                     : "rcx", "r11", "memory");
  } while (result == -VKI_EINTR);
  return result;
}

void close_channel(void) {
  if (channel >= 0) VG_(close)(channel);
  channel = -1;
  chunks_out = 0;
}

/* `descriptor` goes with it, unless it is negative. */
static void send_word(Long word, Int descriptor) {
  struct {
    struct vki_cmsghdr header;
    Int descriptor;
  } rights = {{sizeof rights.header + sizeof(Int), VKI_SOL_SOCKET, VKI_SCM_RIGHTS}, descriptor};
  struct vki_iovec part = {&word, sizeof word};
  struct vki_msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
  if (descriptor >= 0) {
    message.msg_control = &rights;
    message.msg_controllen = sizeof rights;
  }
  if (call_kernel(__NR_sendmsg, channel, (Long)&message, kNoSignal, 0) < 0) close_channel();
}

static void receive_word(void) {
  ULong word;
  if (call_kernel(__NR_read, channel, (Long)&word, sizeof word, 0) != sizeof word) {
    close_channel();
  } else if (word == kChunkDone) {
    --chunks_out;
  } else if (!is_hooked(word)) {
    VG_(OSetWord_Insert)(hooks, word);
  }
}

static void start_chunk(ULong* start) {
  cursor = chunk = start;
  limit = chunk + kChunkWords - kRoomWords;
}

static void share_ring(void) {
  const Int memory = call_kernel(__NR_memfd_create, (Long) "stallprof", kMemfdCloseOnExec, 0, 0);
  call_kernel(__NR_ftruncate, memory, kRingBytes, 0, 0);
  const SysRes mapped = VG_(am_shared_mmap_file_float_valgrind)(
      kRingBytes, VKI_PROT_READ | VKI_PROT_WRITE, memory, 0);
  if (memory < 0 || sr_isError(mapped)) close_channel();
  ring = (ULong*)sr_Res(channel < 0 ? VG_(am_mmap_anon_float_valgrind)(kRingBytes) : mapped);
  tl_assert(ring != NULL);
  send_word(kRingWord, memory);
  if (memory >= 0) VG_(close)(memory);
  start_chunk(ring);
}

void connect_channel(const HChar* socket_path) {
  hooks = VG_(OSetWord_Create)(VG_(malloc), "stallprof.hooks", VG_(free));
  struct vki_sockaddr_un address = {.sun_family = VKI_AF_UNIX};
  VG_(strncpy)(address.sun_path, socket_path, sizeof address.sun_path - 1);
  const Int opened = call_kernel(__NR_socket, VKI_AF_UNIX, kPacketSocket, 0, 0);
  if (opened >= 0) channel = VG_(safe_fd)(opened);
  if (call_kernel(__NR_connect, channel, (Long)&address, sizeof address, 0) < 0) close_channel();
  share_ring();
}

void send_chunk(void) {
  if (channel >= 0 && cursor != chunk) {
    ++chunks_out;
    send_word(cursor - chunk, -1);
    while (chunks_out == kRingChunks) receive_word();
    chunk = ring + (chunk - ring + kChunkWords) % (kRingChunks * kChunkWords);
  }
  start_chunk(chunk);
}

void put_message(enum MessageType type, const ULong* words, UInt count, const HChar* text) {
  if (cursor > limit) send_chunk();
  SizeT text_bytes = text == NULL ? 0 : VG_(strlen)(text);
  if (text_bytes > kLongestText) text_bytes = kLongestText;
  const UInt all = count + (text == NULL ? 0 : text_bytes / 8 + 1);
  tl_assert(all < kRoomWords);
  cursor[all] = 0;
  cursor[0] = type | (ULong)all << 32;
  VG_(memcpy)(cursor + 1, words, 8 * count);
  VG_(memcpy)(cursor + 1 + count, text, text_bytes);
  cursor += 1 + all;
}

void wait_for_simulator(void) {
  send_chunk();
  while (chunks_out != 0) receive_word();
}

Bool is_hooked(Addr address) { return VG_(OSetWord_Contains)(hooks, address); }

void unhook(Addr start, SizeT bytes) {
  VG_(OSetWord_ResetIter)(hooks);
  for (UWord address; VG_(OSetWord_Next)(hooks, &address);) {
    if (STORING_HOOK(address) - STORING_HOOK(start) >= bytes) continue;
    VG_(OSetWord_Remove)(hooks, address);
    VG_(OSetWord_ResetIter)(hooks);
  }
}

/* The simulator forks too, so that the child's knows all that the child inherits. */
void before_fork(ThreadId thread) {
  send_chunk();
  Int ends[2];
  if (call_kernel(__NR_socketpair, VKI_AF_UNIX, kPacketSocket, 0, (Long)ends) < 0) return;
  send_word(kForkWord, ends[0]);
  VG_(close)(ends[0]);
  childs_channel = VG_(safe_fd)(ends[1]);
}

void after_fork_in_parent(ThreadId thread) {
  if (childs_channel >= 0) VG_(close)(childs_channel);
  childs_channel = -1;
}

void after_fork_in_child(ThreadId thread) {
  close_channel();
  channel = childs_channel;
  childs_channel = -1;
  VG_(am_munmap_valgrind)((Addr)ring, kRingBytes);
  share_ring();
}
