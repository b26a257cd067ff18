"""The evidences of rival models of one pulsar, each fitted from what the others have found."""
