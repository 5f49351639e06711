// Sums the kinetic energy of two million particles, each allocated by itself and kept in a list.
// After the particles have moved between cells for a while, the list visits memory at random.
//
//   particles          walks that list
//   particles packed   keeps the particles in one array, in the order of the list
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PARTICLES = 2000000, SPECIES = 16, STEPS = 8 };

struct particle {
  struct particle* next;
  double velocity[3];
  int species;
};

static void* xmalloc(size_t bytes) {
  void* block = malloc(bytes);
  if (block == NULL) {
    perror("particles");
    exit(1);
  }
  return block;
}

static uint32_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (uint32_t)(state >> 32);
}

static struct particle random_particle(void) {
  struct particle particle = {.species = (int)(next_random() % SPECIES)};
  for (int axis = 0; axis < 3; axis++) particle.velocity[axis] = next_random() / 4294967296.0;
  return particle;
}

static struct particle* new_particle(void) {
  struct particle* particle = xmalloc(sizeof *particle);
  *particle = random_particle();
  return particle;
}

static struct particle* make_plasma(void) {
  struct particle** order = xmalloc(PARTICLES * sizeof *order);
  for (uint32_t i = 0; i < PARTICLES; i++) {
    const uint32_t place = next_random() % (i + 1);
    if (place != i) order[i] = order[place];
    order[place] = new_particle();
  }
  for (int i = 0; i < PARTICLES; i++) order[i]->next = i + 1 < PARTICLES ? order[i + 1] : NULL;
  struct particle* first = order[0];
  free(order);
  return first;
}

static struct particle* make_packed_plasma(void) {
  struct particle* array = xmalloc(PARTICLES * sizeof *array);
  for (int i = 0; i < PARTICLES; i++) {
    array[i] = random_particle();
    array[i].next = i + 1 < PARTICLES ? &array[i + 1] : NULL;
  }
  return array;
}

static double kinetic_energy(const struct particle* list, const double* masses) {
  double energy = 0;
  for (; list != NULL; list = list->next) {
    const double* v = list->velocity;
    energy += 0.5 * masses[list->species] * (v[0] * v[0] + v[1] * v[1] + v[2] * v[2]);
  }
  return energy;
}

int main(int argc, char** argv) {
  const int packed = argc > 1 && strcmp(argv[1], "packed") == 0;
  const struct particle* plasma = packed ? make_packed_plasma() : make_plasma();
  double masses[SPECIES];
  double energy = 0;
  for (int step = 1; step <= STEPS; step++) {
    for (int species = 0; species < SPECIES; species++) masses[species] = step + species;
    energy += kinetic_energy(plasma, masses);
  }
  printf("energy %.6g\n", energy);
  return 0;
}
