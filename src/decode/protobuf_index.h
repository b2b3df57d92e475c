/*
 * protobuf_index.h
 *	  Finds the message type that Confluent's framing names.
 */
#ifndef KS_DECODE_PROTOBUF_INDEX_H
#define KS_DECODE_PROTOBUF_INDEX_H

#include "decode/protobuf_split.h"

extern const ProtoMessage *protobuf_indexed(const ProtoMessage *file, Cursor *cursor);

#endif
