/* What the parts of the Valgrind tool share. Valgrind runs one thread at a time.
 * SPDX-License-Identifier: GPL-2.0-or-later */
#ifndef STALLPROF_SIMULATE_VALGRIND_TOOL_H_
#define STALLPROF_SIMULATE_VALGRIND_TOOL_H_

#include <pub_tool_basics.h>
#include <pub_tool_libcassert.h>
#include <pub_tool_libcbase.h>
#include <pub_tool_machine.h>
#include <pub_tool_tooliface.h>
#include <pub_tool_vki.h>

#include "simulate/stream.h"

/* Instrumented code writes at the cursor. Up to the limit there is room for any one item, and for
 * all that one superblock writes. */
enum { kRoomWords = 4096 };
extern ULong* cursor;
extern ULong* limit;

/* If the simulator cannot be reached, or goes away, the program runs on and the words are lost. */
void connect_channel(const HChar* socket_path);
void send_chunk(void);
void close_channel(void);

/* `text` may be null. */
void put_message(enum MessageType type, const ULong* words, UInt count, const HChar* text);

/* Returns when the simulator has read everything, and said what to hook. */
void wait_for_simulator(void);
Bool is_hooked(Addr address);
#define STORING_HOOK(address) ((address) | 1ULL << kStoresResultShift)
void unhook(Addr start, SizeT bytes);

void before_fork(ThreadId thread);
void after_fork_in_parent(ThreadId thread);
void after_fork_in_child(ThreadId thread);

/* A call of the running thread that will store its result, if `stack_pointer` is not 0. */
typedef struct {
  ULong stack_pointer;
  const ULong* result;
} StoringCall;
extern StoringCall storing_call;

IRSB* instrument(VgCallbackClosure* closure, IRSB* in, const VexGuestLayout* layout,
                 const VexGuestExtents* extents, const VexArchInfo* host, IRType guest_word,
                 IRType host_word);

#endif
