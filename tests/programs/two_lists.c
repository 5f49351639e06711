// Builds two lists of small nodes and walks one of them. Arguments: the nodes of the idle list
// allocated for each walked one, and how many walked nodes are allocated in a row.
#include <stdio.h>
#include <stdlib.h>

enum { NODES = 1 << 21, STEPS = 6000000 };

struct node {
  struct node* next;
  long payload[2];
};

__attribute__((noipa)) static struct node* make_walked(void) {
  return calloc(1, sizeof(struct node));
}
__attribute__((noipa)) static struct node* make_idle(void) {
  return calloc(1, sizeof(struct node));
}

__attribute__((noipa)) static struct node* walk(struct node* node) {
  for (long step = 0; step < STEPS; step++) node = node->next;
  return node;
}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const long idle = atol(argv[1]), run = atol(argv[2]), count = 2 * NODES / (idle + 1);
  struct node **nodes = malloc(count * sizeof *nodes), *other = NULL;
  for (long i = 0; i < count; i++) {
    nodes[i] = make_walked();
    for (long j = 0; (i + 1) % run == 0 && j < idle * run; j++) {
      struct node* node = make_idle();
      node->next = other;
      other = node;
    }
  }
  for (long i = count - 1; i > 0; i--) {
    const long j = random() % (i + 1);
    struct node* node = nodes[i];
    nodes[i] = nodes[j];
    nodes[j] = node;
  }
  for (long i = 0; i < count; i++) nodes[i]->next = nodes[(i + 1) % count];
  return walk(nodes[0]) == other;
}
