/*
 * digest.h
 *	  A hash that is wide enough to stand for what was hashed.
 */
#ifndef KS_UTIL_DIGEST_H
#define KS_UTIL_DIGEST_H

#include "common/hashfn.h"

/* It is stored as a uuid. */
typedef struct Digest
{
	uint64 halves[2];
} Digest;

/* The digest of what came before, followed by these bytes. */
static inline Digest
digest_add(Digest before, const void *bytes, size_t length)
{
	return (Digest){{hash_bytes_extended(bytes, (int) length, before.halves[0] + 1),
					 hash_bytes_extended(bytes, (int) length, before.halves[1] + 2)}};
}

static inline Digest
digest_add_text(Digest before, const char *string)
{
	return digest_add(before, string, strlen(string) + 1);
}

/* For qsort and bsearch, of digests or of structs that start with one. */
static inline int
digest_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(Digest));
}

#endif
