// Labels several requests at once, with one model and a goroutine for each: go run . MODEL REQUEST...
package main

// #cgo pkg-config: lamina-c
// #include <lamina/lamina_c.h>
// #include <stdlib.h>
import "C"

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"unsafe"
)

func goError(failure *C.lamina_error) error {
	if failure == nil {
		return nil
	}
	defer C.lamina_error_free(failure)
	return errors.New(C.GoString(C.lamina_error_message(failure)))
}

func load(path string) (*C.lamina_model, error) {
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	var model *C.lamina_model
	err := goError(C.lamina_model_load(cPath, &model))
	return model, err
}

// Goroutines share the model, and each has a predictor of its own.
func labels(model *C.lamina_model, request string) ([]string, error) {
	var predictor *C.lamina_predictor
	var noOptions C.char
	if err := goError(C.lamina_predictor_new(model, &noOptions, &predictor)); err != nil {
		return nil, err
	}
	defer C.lamina_predictor_free(predictor)

	content := unsafe.Pointer(C.CString(request))
	defer C.free(content)
	if err := goError(C.lamina_predictor_set_request(predictor, content, C.size_t(len(request)))); err != nil {
		return nil, err
	}
	var outputs *C.lamina_tensor
	var count C.size_t
	if err := goError(C.lamina_predictor_run(predictor, &outputs, &count)); err != nil {
		return nil, err
	}
	var list **C.char
	if err := goError(C.lamina_predictor_labels(predictor, 0, &list, &count)); err != nil {
		return nil, err
	}
	var copies []string
	for _, label := range unsafe.Slice(list, count) {
		copies = append(copies, C.GoString(label))
	}
	return copies, nil
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: predict MODEL REQUEST...")
	}
	model, err := load(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	defer C.lamina_model_free(model)

	var answers []chan string
	for _, request := range os.Args[2:] {
		answer := make(chan string)
		answers = append(answers, answer)
		go func(request string) {
			if found, err := labels(model, request); err != nil {
				answer <- "bad request: " + err.Error()
			} else {
				answer <- strings.Join(found, " ")
			}
		}(request)
	}
	for _, answer := range answers {
		fmt.Println(<-answer)
	}
}
