/* What the Valgrind tool tells the simulator. Valid C and C++.
 * SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-or-later
 *
 * The tool fills the chunks of a shared ring with 64-bit words, and sends each chunk's length over
 * a socket. The simulator gives the chunk back with a word of its own. Nothing here is stored, so
 * it may change with any release. */
#ifndef STALLPROF_SIMULATE_STREAM_H_
#define STALLPROF_SIMULATE_STREAM_H_

enum {
  kRingChunks = 16,
  kChunkWords = 1 << 15,
  kRingBytes = kRingChunks * kChunkWords * 8,
  kLongestText = 4096,
};

/* The low half of an item's first word is one of these, and the high half counts the words that
 * follow. Text comes last, padded with at least one zero. */
enum MessageType {
  kStartMessage = 1, /* pid, parent's pid */
  kSegmentMessage,   /* id, SegmentFlags, instructions, accesses; then each of those two */
  kThreadMessage,    /* slot, tid, low and high end of the stack, thread pointer: it runs now */
  kThreadEndMessage, /* slot */
  kMapMessage,       /* address, bytes, file offset, is code; path */
  kUnmapMessage,     /* address, bytes */
  kSignalMessage,    /* instruction and stack pointer, low and high end of the alternate stack */
  kSignalEndMessage,
  kUnknownInstructionMessage, /* address, its first 16 bytes */
  kRegionBeginMessage,        /* These four have an address, a size and a name. */
  kRegionEndMessage,
  kNameDataMessage,
  kPauseMessage, /* Its size is 0 to resume. */
  kExecMessage,  /* It may yet fail. */
  kEndMessage,
  /* From here on, the id of a segment that has run: instructions with no branch between them. It is
   * followed by three arguments if it is kHooked, the address of each access (0 if a mask kept it
   * back), the stack and frame pointers if it kOpensFrame, and what its ending gives. */
  kFirstSegment = 32,
};

enum SegmentFlags {
  kHooked = 1,
  kOpensFrame = 2,
  kEndsInCall = 4,   /* The callee's stack pointer. */
  kEndsInReturn = 8, /* The same, and its result. */
  kEndsInJump = 16,  /* An indirect one: the stack pointer. */
};

/* In a kSegmentMessage an instruction is its address, and two words that hold its length and then
 * its bytes. The length is 0 if it began in the segment before. An access is one word. */
enum { kInstructionWords = 3, kIsStore = 1, kAccessBytesShift = 8, kAccessInstructionShift = 32 };

/* On the socket, in place of a chunk's length. The first comes with the ring's descriptor, and the
 * second with a socket for the child. */
enum { kRingWord = -1, kForkWord = -2 };

/* After a kMapMessage for code, which ends its chunk, the simulator first sends the addresses to
 * hook. A chunk comes back as 0. Where a hook has the top bit, its function stores its result
 * through its first argument, and its return has that in place of the error code. */
enum { kChunkDone = 0, kStoresResultShift = 63 };

/* A Valgrind client request: this plus a MessageType, with an address, a size, a name and the most
 * bytes that the name can have. */
enum { kFirstRequest = ('S' << 24) | ('P' << 16) };

#endif
