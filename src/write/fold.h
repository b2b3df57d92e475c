/*
 * fold.h
 *	  Applies rows by their keys, and writes each key once.
 */
#ifndef KS_WRITE_FOLD_H
#define KS_WRITE_FOLD_H

#include "write/heap.h"

extern void fold_rows(const Heap *heap, TableRow **rows, int count);

#endif
