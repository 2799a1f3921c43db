/* All of libqmill. libqmill-model adds model.h, text.h, generate.h and quantize.h. */
#ifndef QMILL_QMILL_H
#define QMILL_QMILL_H

#include <qmill/compiler.h>
#include <qmill/device.h>
#include <qmill/encoder.h>
#include <qmill/format.h>
#include <qmill/gguf.h>
#include <qmill/job.h>
#include <qmill/matmul.h>
#include <qmill/op.h>
#include <qmill/plan.h>
#include <qmill/status.h>
#include <qmill/stream.h>
#include <qmill/task.h>

#endif
