/* Loaded into a simulated program, where it passes the calls of stallprof.h on to the tool. */
#include <string.h>
#include <valgrind.h>

#include "simulate/stream.h"

#define STALLPROF_TABLE_ONLY_
#include "api/stallprof/stallprof.h"

/* glibc's confstr under another name. */
size_t __confstr_chk(int query, char* answer, size_t bytes, size_t room);

static void tell(enum MessageType type, const void* address, size_t size, const char* name,
                 size_t length) {
  VALGRIND_DO_CLIENT_REQUEST_STMT(kFirstRequest + type, address, size, name, length, 0);
}

static void begin_region(const char* name, size_t length) {
  tell(kRegionBeginMessage, NULL, 0, name, length);
}

static void end_region(const char* name, size_t length) {
  tell(kRegionEndMessage, NULL, 0, name, length);
}

static void name_data(const void* address, size_t size, const char* name, size_t length) {
  tell(kNameDataMessage, address, size, name, length);
}

/* A simulation has no timeline. */
static void ignore_value(const char* name, size_t length, double value) {
  (void)name, (void)length, (void)value;
}

static void set_paused(int paused) { tell(kPauseMessage, NULL, paused != 0, NULL, 0); }

size_t confstr(int query, char* answer, size_t bytes) {
  static const struct stallprof_table_ calls = {5,         begin_region, end_region,
                                                name_data, ignore_value, set_paused};
  const void* table = &calls;
  if (query != STALLPROF_TABLE_QUERY_ || bytes != sizeof table) {
    return __confstr_chk(query, answer, bytes, bytes);
  }
  memcpy(answer, &table, sizeof table);
  return bytes;
}
